<?php
// Calls a function on the lines before and after a hot loop, until it is killed.
function seed() { return random_int(1, 9); }

function total($rounds) {
  $sum = seed(); // once
  for ($index = 0; $index < $rounds; $index++) {
    $sum = ($sum * 31 + $index) % 65521;
  }
  return $sum + seed(); // once
}

echo "ready\n";
while (true) total(500000);
