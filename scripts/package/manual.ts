// The man page and the shells' completions, from the commands' own definitions.
import type { Command, Option } from 'commander';

const roff = (text: string): string => text.replaceAll('\\', '\\e').replaceAll('-', '\\-').replace(/^[.']/, '\\&$&');
const optionsOf = (command: Command): Option[] => command.createHelp().visibleOptions(command);
const flagsOf = ({ short, long }: Option): string[] => [short, long].flatMap((flag) => flag ?? []);
const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

export function manPage(program: Command, date: string): string {
  const entry = (term: string, text: string) => ['.TP', `\\fB${roff(term)}\\fR`, roff(text)];
  const commands = program.commands.flatMap((command) => [
    `.SS ${roff(`${command.name()} ${command.usage()}`)}`,
    roff(command.description()),
    ...command.registeredArguments.flatMap((argument) => entry(argument.name(), argument.description)),
    ...command.options.flatMap((option) => entry(option.flags, command.createHelp().optionDescription(option))),
  ]);
  const lines = [
    ...[
      `.TH STACKPROBE 1 ${date} "stackprobe ${program.version()}"`,
      '.SH NAME',
      'stackprobe \\- a continuous profiler for Linux',
    ],
    ...[
      '.SH SYNOPSIS',
      '\\fBstackprobe\\fR \\fIcommand\\fR [\\fIoptions\\fR]',
      '.SH DESCRIPTION',
      roff(`${program.description()}.`),
    ],
    ...['.SH COMMANDS', ...commands, '.SH EXIT STATUS'],
    '0 when done, 1 after a failure, 2 for wrong arguments or settings, and 3 when diff finds a regression.',
    ...['.SH FILES', ...entry('/etc/stackprobe/stackprobe.conf', 'The settings')],
    ...entry('/var/log/stackprobe', 'The flame graphs, the store and the statistics'),
    ...entry('/usr/lib/stackprobe/docs', 'The whole manual; begin with guide.md'),
  ];
  return `${lines.join('\n')}\n`;
}

export function bashCompletion({ commands }: Command): string {
  const cases = commands.flatMap((command) => [
    ...optionsOf(command).flatMap(({ long, argChoices }) =>
      argChoices ? `    "${command.name()} ${long} "*) words='${argChoices.join(' ')}' ;;` : [],
    ),
    `    "${command.name()} "*" -"*) words='${optionsOf(command).flatMap(flagsOf).join(' ')}' ;;`,
  ]);
  return `_stackprobe() {
  local words=
  case "\${COMP_WORDS[1]} $3 $2" in
${cases.join('\n')}
  esac
  [ "$COMP_CWORD" = 1 ] && words='${commands.map((command) => command.name()).join(' ')}'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _stackprobe stackprobe
`;
}

export function zshCompletion({ commands }: Command): string {
  const specification = (option: Option, flag: string) => {
    const value = option.argChoices ? `(${option.argChoices.join(' ')})` : '_files';
    return quoted(
      `*${flag}[${option.description.replace(/[[\]:]/g, '\\$&')}]${option.required ? `:value:${value}` : ''}`,
    );
  };
  const cases = commands.map((command) => {
    const options = optionsOf(command).flatMap((option) => flagsOf(option).map((flag) => specification(option, flag)));
    return `  ${command.name()}) _arguments '1:command:' ${options.join(' ')} '*:file:_files' ;;`;
  });
  return `#compdef stackprobe
local -a known=(${commands.map((command) => quoted(`${command.name()}:${command.description()}`)).join(' ')})
if ((CURRENT == 2)); then _describe command known; return; fi
case $words[2] in
${cases.join('\n')}
esac
`;
}
