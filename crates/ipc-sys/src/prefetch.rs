//! Fetching cache lines before they are needed. Reading a line and then writing it would take two
//! trips between the cores.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::asm;

/// Prefetches for writing, if the processor has an instruction for that. Otherwise the methods do
/// nothing.
#[derive(Clone, Copy, Debug)]
pub struct Prefetcher {
    #[cfg(target_arch = "x86_64")]
    present: bool,
}

#[cfg(target_arch = "x86_64")]
impl Prefetcher {
    /// A prefetcher that does nothing, whatever the processor offers.
    pub const NONE: Self = Self { present: false };

    /// Asks the processor what it offers.
    pub fn detect() -> Self {
        // `cpuid` is slow in a virtual machine.
        static PRESENT: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            #[allow(unused_unsafe, reason = "older compilers need it")]
            // SAFETY: every x86-64 processor has this leaf.
            let features = unsafe { std::arch::x86_64::__cpuid(0x8000_0001) };
            features.ecx & (1 << 8) != 0
        });
        Self { present: *PRESENT }
    }

    /// Asks for the cache lines of `len` bytes at `start`, which need not be valid, ready for
    /// writing.
    #[inline(always)]
    pub fn fetch(self, start: *const u8, len: usize) {
        if self.present {
            for offset in (0..len).step_by(64) {
                let line = start.wrapping_add(offset);
                // SAFETY: a prefetch changes nothing and never faults, and the processor has it.
                unsafe {
                    asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly))
                }
            }
        }
    }

    /// Asks for `value`'s cache line, and returns the reference to read it through.
    ///
    /// A load that is ready in the same cycle as the prefetch may overtake it, and then the line
    /// comes read-only after all. Whether it does turns on how the compiler has laid the loop out,
    /// and costs 50% more between distant cores. So two multiplications by 1 delay the returned
    /// address by a few cycles.
    #[inline(always)]
    pub fn fetched<T>(self, value: &T) -> &T {
        let mut address: *const u8 = std::ptr::from_ref(value).cast();
        if self.present {
            // SAFETY: as in `fetch`. The multiplications change only flags.
            unsafe {
                asm!("prefetchw [{0}]", "imul {0}, {0}, 1", "imul {0}, {0}, 1", inout(reg) address, options(nostack, readonly))
            }
        }
        // SAFETY: it is still the address of `value`.
        unsafe { &*address.cast() }
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[allow(missing_docs, reason = "the x86-64 form has the documentation")]
impl Prefetcher {
    pub const NONE: Self = Self {};

    pub fn detect() -> Self {
        Self {}
    }

    #[inline(always)]
    pub fn fetch(self, _start: *const u8, _len: usize) {}

    #[inline(always)]
    pub fn fetched<T>(self, value: &T) -> &T {
        value
    }
}

/// Asks for the cache lines of `value`, to read them.
#[inline(always)]
pub fn prefetch_to_read<T>(value: &T) {
    for offset in (0..size_of::<T>()).step_by(64) {
        let _line = std::ptr::from_ref(value).cast::<u8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes nothing and never faults.
        unsafe {
            asm!("prefetcht0 [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
        }
    }
}
