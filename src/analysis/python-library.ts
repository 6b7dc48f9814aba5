// Folded text keeps only a module's path within its library, so there the standard library is known by name.
const MODULES = `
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
const PACKAGES = `
  asyncio collections compression concurrent ctypes curses dbm email encodings ensurepip http importlib json
  logging multiprocessing pathlib re sqlite3 tomllib unittest urllib wsgiref xml xmlrpc zipfile zoneinfo`;

const anyOf = (names: string): string => names.trim().split(/\s+/).join('|');

/** A file of Python's standard library, by its whole path or its short one. */
export const PYTHON_STANDARD = new RegExp(
  `^<frozen |/lib(64)?/python3[\\d.]*t?/|^(${anyOf(PACKAGES)})/|^(_\\w+|${anyOf(MODULES)})\\.py$`,
);
