<?php
// Runs the function that its argument names, over and over, until it is killed. Under php-fpm it runs it once.
function burn($rounds) {
  for ($sum = $index = 0; $index < $rounds; $index++) $sum = ($sum * 31 + $index) & 0xffff; // hot
  return $sum;
}

class Cart {
  function sixty($rounds) { return burn(6 * $rounds); }
  function thirty($rounds) { return burn(3 * $rounds); }
  function ten($rounds) { return burn($rounds); }
  function total($rounds) { return $this->sixty($rounds) ^ $this->thirty($rounds) ^ $this->ten($rounds); }
}

function shares() { return (new Cart)->total(mt_rand(10000, 30000)); }
function produce() { for ($item = 0; $item < 20; $item++) yield burn(3); }
function callbacks() { return array_map(function ($item) { return burn(3) + $item; }, iterator_to_array(produce())); }
function patterns() { return preg_match('/^(?:a|b)+[cd]/', str_repeat('ab', 500)); }
function fibers() { (new Fiber('shares'))->start(); }

function pages($depth) { yield from $depth ? pages($depth - 1) : produce(); }
function report() {
  yield from pages(1);
}
function delegates() { foreach (report() as $row); }

function waits() {
  [$near, $far] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
  stream_set_timeout($near, 0, 200000);
  fread($near, 1);
}

// Each function is called only by the lane that its number gives, so a wrong name shows.
function lane0($made) { return $made(); }
function lane1($made) { return $made(); }
function lane2($made) { return $made(); }

function churn() {
  $n = random_int(0, 1000000000);
  eval("function outer_$n() { return inner_$n() + 1; } function inner_$n() { return burn(200000) + 1; }");
  ('lane' . $n % 3)("outer_$n");
}

function main($way) {
  if (PHP_SAPI !== 'cli') return $way();
  echo "ready\n";
  while (true) $way();
}

main($argv[1] ?? $_GET['way']);
