// This firmware runs on the emulated Arduino Uno. Two spare registers stand in for its I/O.
#include <avr/io.h>

#include "balance.h"

int main() {
  static balance_state state;
  balance_reset(&state);
  for (;;) {
    float sensors[BALANCE_SENSOR_COUNT];
    for (size_t i = 0; i < sizeof sensors; i++) reinterpret_cast<uint8_t *>(sensors)[i] = GPIOR1;
    float command = balance_compute_command(&state, sensors);
    for (size_t i = 0; i < sizeof command; i++) GPIOR2 = reinterpret_cast<uint8_t *>(&command)[i];
  }
}
