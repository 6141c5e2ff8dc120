# shellcheck shell=bash
# Boots Debian's kernel under qemu, with no network card, and runs scripts of guest/ there.
# shellcheck disable=SC2154

root=$scratch/root

# fill_root ARCHITECTURE PARAPH: puts the guest's programs and scripts, and the frozen ledger, into `root`.
fill_root() {
  local debian=$tools/guest-$1
  mkdir -p "$root"/{bin,usr/bin,usr/lib}
  cp "$debian/bin/busybox" "$root/bin"
  cp "$debian"/usr/bin/{git,jq} "$root/usr/bin"
  cp -a "$debian"/lib* "$root"
  rm -r "$root/lib/modules"
  cp -a "$debian"/usr/lib/*-linux-gnu "$root/usr/lib"
  rm -r "$root"/usr/lib/*/gconv
  cp "$2" "$root/usr/bin/paraph"
  cp -r tests/platforms/guest tests/fixtures/ledger-1 "$root"
  ln -s guest/init "$root/init"
  chmod -R a+rX "$root"
}

# boot ARCHITECTURE SCRIPT...: boots `root`, and fails unless each of those scripts passes there.
boot() {
  local qemu
  case $1 in
  amd64) qemu=(qemu-system-x86_64 -cpu max -L "$tools/qemu/usr/share/seabios" -L "$tools/qemu/usr/share/qemu") ;;
  arm64) qemu=(qemu-system-aarch64 -cpu cortex-a72 -machine virt) ;;
  esac
  printf '%s\n' "${@:2}" >"$root/scripts"
  (cd "$root" && find . | "$tools/guest-amd64/bin/busybox" cpio -o -H newc -R 0:0) >"$scratch/initrd"
  # Without no_timer_check, the kernel can panic at boot on a busy machine.
  offline qemu timeout --foreground 1200 "$tools/qemu/usr/bin/${qemu[0]}" "${qemu[@]:1}" -accel tcg -m 2048 \
    -nodefaults -display none -serial stdio -no-reboot -kernel "$tools/guest-$1"/boot/vmlinuz-* \
    -initrd "$scratch/initrd" -append 'console=ttyS0 console=ttyAMA0 quiet panic=-1 no_timer_check mitigations=off' \
    </dev/null | tee "$scratch/console"
  grep -q '^every script passed' "$scratch/console" || fail "a script failed in the virtual machine, or did not end"
}
