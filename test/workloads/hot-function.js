// Spends a second and a half of CPU time in one function that V8 compiles.
function priceCart(items) {
  let sum = 0;
  for (let item = 0; item < items; item++) sum += Math.sqrt(item) % 7;
  return sum;
}

for (const start = process.cpuUsage(); process.cpuUsage(start).user < 1.5e6; ) priceCart(1e5);
