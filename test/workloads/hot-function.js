// Spends a second and a half in one function that V8 compiles.
function priceCart(items) {
  let sum = 0;
  for (let item = 0; item < items; item++) sum += Math.sqrt(item) % 7;
  return sum;
}

for (const untilMs = Date.now() + 1500; Date.now() < untilMs; ) priceCart(1e5);
