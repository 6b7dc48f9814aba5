// Calls a function on the lines before and after a hot loop, until it is killed.
function total(rounds) {
  let sum = process.hrtime()[1] & 7; // once
  for (let index = 0; index < rounds; index++) {
    sum = (sum * 31 + index) & 0xffff;
  }
  return sum + process.hrtime()[1]; // once
}

require('node:fs').writeSync(1, 'ready\n');
for (;;) total(300000);
