// What the standard libraries hold, for frames that have nothing but a name or a short path to go by.
const PYTHON_MODULES = `
  abc aifc argparse ast asynchat asyncore base64 bdb bisect bz2 cProfile calendar cgi cgitb chunk cmd code
  codecs codeop colorsys compileall configparser contextlib contextvars copy copyreg crypt csv dataclasses
  datetime decimal difflib dis doctest enum filecmp fileinput fnmatch fractions ftplib functools genericpath
  getopt getpass gettext glob graphlib gzip hashlib heapq hmac imaplib imghdr imp inspect io ipaddress keyword
  linecache locale lzma mailbox mailcap mimetypes modulefinder netrc nntplib ntpath nturl2path numbers opcode
  operator optparse os pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib posixpath pprint
  profile pstats pty py_compile pyclbr pydoc queue quopri random reprlib rlcompleter runpy sched secrets
  selectors shelve shlex shutil signal site smtpd smtplib sndhdr socket socketserver sre_compile sre_constants
  sre_parse ssl stat statistics string stringprep struct subprocess sunau symtable sysconfig tabnanny tarfile
  telnetlib tempfile textwrap threading timeit token tokenize trace traceback tracemalloc tty types typing uu
  uuid warnings wave weakref webbrowser xdrlib zipapp zipfile zipimport`;
const PYTHON_PACKAGES = `
  asyncio collections compression concurrent ctypes curses dbm email encodings ensurepip http importlib json
  logging multiprocessing pathlib re sqlite3 tomllib unittest urllib wsgiref xml xmlrpc zipfile zoneinfo`;
const GO_PACKAGES = `
  archive/tar archive/zip bufio bytes cmp compress/bzip2 compress/flate compress/gzip compress/lzw compress/zlib
  container/heap container/list container/ring context crypto crypto/aes crypto/cipher crypto/des crypto/dsa
  crypto/ecdh crypto/ecdsa crypto/ed25519 crypto/elliptic crypto/fips140 crypto/hkdf crypto/hmac crypto/hpke
  crypto/md5 crypto/mlkem crypto/mlkem/mlkemtest crypto/pbkdf2 crypto/rand crypto/rc4 crypto/rsa crypto/sha1
  crypto/sha256 crypto/sha3 crypto/sha512 crypto/subtle crypto/tls crypto/x509 crypto/x509/pkix database/sql
  database/sql/driver debug/buildinfo debug/dwarf debug/elf debug/gosym debug/macho debug/pe debug/plan9obj embed
  encoding encoding/ascii85 encoding/asn1 encoding/base32 encoding/base64 encoding/binary encoding/csv
  encoding/gob encoding/hex encoding/json encoding/pem encoding/xml errors expvar flag fmt go/ast go/build
  go/build/constraint go/constant go/doc go/doc/comment go/format go/importer go/parser go/printer go/scanner
  go/token go/types go/version hash hash/adler32 hash/crc32 hash/crc64 hash/fnv hash/maphash html html/template
  image image/color image/color/palette image/draw image/gif image/jpeg image/png index/suffixarray io io/fs
  io/ioutil iter log log/slog log/syslog maps math math/big math/bits math/cmplx math/rand math/rand/v2 mime
  mime/multipart mime/quotedprintable net net/http net/http/cgi net/http/cookiejar net/http/fcgi
  net/http/httptest net/http/httptrace net/http/httputil net/http/pprof net/mail net/netip net/rpc
  net/rpc/jsonrpc net/smtp net/textproto net/url os os/exec os/signal os/user path path/filepath plugin reflect
  regexp regexp/syntax slices sort strconv strings structs sync sync/atomic syscall testing testing/cryptotest
  testing/fstest testing/iotest testing/quick testing/slogtest testing/synctest text/scanner text/tabwriter
  text/template text/template/parse time time/tzdata unicode unicode/utf16 unicode/utf8 unique unsafe weak`;
const C_FUNCTIONS = `
  mem(cpy|move|set|cmp|r?chr|mem|pcpy) (str|wcs)n?(len|cpy|cat|cmp|casecmp|dup) stpn?cpy bcmp bzero
  str(r?chr|chrnul|str|c?spn|pbrk|tok|sep|coll|error|[fp]time|to[df]|tou?ll?) ato[fil] to(upper|lower)
  (m|c|re|v)alloc c?free aligned_alloc posix_memalign memalign sysmalloc malloc_consolidate unlink_chunk tcache_\\w+ s?brk
  p?(read|write)v? open(at)? close lseek [fl]?stat(at|x)? ioctl fcntl f(data)?sync unlink rename (open|read)dir
  f(open|close|read|write|flush|seek|tell|[gp][eu]t[cs]) (get|put)(c|char|s) getline getdelim new_do_write
  v?(f|s|sn|as|d)?(printf|scanf)(_internal)? socket (send|recv)(to|from|m?msg)? accept connect getaddrinfo
  p?select p?poll epoll_(p?wait2?|ctl) wait(pid|id)? fork vfork exec[lv]p?e? exit abort raise syscall sched_yield
  u?sleep nanosleep clock clock_(gettime|nanosleep) gettimeofday time mktime (local|gm)time mmap munmap madvise mprotect
  qsort msort_with_tmp bsearch s?rand(om)? (a?(sin|cos|tan)h?|atan2|exp2?|log(2|10)?|pow|sqrt|fmod)f?
  pthread_\\w+ sem_(post|(timed|try|clock)?wait) futex_(wait|wake)\\w* lll_\\w+
  (SSL|EVP|ZSTD|BZ2|lzma|sqlite3)_\\w+ (de|in)flate(_(fast|slow|table|stored))? longest_match fill_window (crc|adler)32(_z)?`;

const anyOf = (names: string): string => names.trim().split(/\s+/).join('|');

/** A file of Python's standard library, by its whole path or its short one. */
export const PYTHON_STANDARD = new RegExp(
  `^<frozen |/lib(64)?/python3[\\d.]*t?/|^(${anyOf(PYTHON_PACKAGES)})/|^(_\\w+|${anyOf(PYTHON_MODULES)})\\.py$`,
);

/** The path of a package of Go's standard library. No module may have one of these. */
export const GO_STANDARD = new RegExp(
  `^((runtime|internal|vendor)(/.*)?|(crypto|net|net/http|log|log/slog|encoding/json|image|go|testing)/internal(/.*)?|${anyOf(GO_PACKAGES)})$`,
);

/** A function of the C library, or of one of the few others that are commonly linked in with it. */
export const C_STANDARD = new RegExp(`^(${anyOf(C_FUNCTIONS)})(4|64|_r|_l|_unlocked)?(\\.\\w+)*$`);
