// This program runs the ELF file argv[1] on an emulated ATmega328P, until stdin ends.
// A read of GPIOR1 takes a byte from stdin. A write of GPIOR2 prints the byte and the cycle count.
#include <inttypes.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <simavr/sim_io.h>
#include <stdio.h>
#include <stdlib.h>

enum { GPIOR1 = 0x4a, GPIOR2 = 0x4b };
// A firmware that hangs must fail the check, instead of blocking it.
static const avr_cycle_count_t TIMEOUT_CYCLES = 16000000;
static avr_cycle_count_t last_read_cycle;

static uint8_t read_byte(avr_t *avr, avr_io_addr_t address, void *context) {
  fflush(stdout);
  int byte = getchar();
  if (byte == EOF) exit(0);
  last_read_cycle = avr->cycle;
  return byte;
}

static void write_byte(avr_t *avr, avr_io_addr_t address, uint8_t byte, void *context) {
  printf("%d %" PRIu64 "\n", byte, avr->cycle);
}

static void log_error(avr_t *avr, const int level, const char *format, va_list arguments) {
  if (level <= LOG_ERROR) vfprintf(stderr, format, arguments);
}

int main(int argc, char **argv) {
  static elf_firmware_t firmware;
  avr_global_logger_set(log_error);  // The default logger writes to stdout.
  avr_t *avr = avr_make_mcu_by_name("atmega328p");
  if (argc != 2 || !avr || elf_read_firmware(argv[1], &firmware)) return 1;
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr_register_io_read(avr, GPIOR1, read_byte, NULL);
  avr_register_io_write(avr, GPIOR2, write_byte, NULL);
  while (avr->cycle - last_read_cycle < TIMEOUT_CYCLES && avr_run(avr) == cpu_Running) {
  }
  fputs("the firmware crashed, or stopped reading its sensors\n", stderr);
  return 1;
}
