// Stands for a server: it works and sleeps in turns until it is killed.
#include <unistd.h>

__attribute__((noinline)) void serve_requests(void) {
  for (volatile long i = 0; i < 3000000; i++) {
  }
}

int main(void) {
  for (;;) {
    serve_requests();
    usleep(7000);
  }
}
