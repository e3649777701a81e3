/* As much as a small Cortex-M4 has, at the addresses of QEMU's mps2-an386 board. */
MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 64K
}
