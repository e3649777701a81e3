//! Which instruction set the kernels use.

/// An instruction set that this CPU has. Kernels are chosen by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Isa(Level);

/// Within one architecture, later levels are better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Level {
    Portable,
    Avx2,
    AvxVnni,
    Avx512,
    Avx512Vnni,
    Neon,
    Dotprod,
    I8mm,
    Simd128,
    #[cfg(test)]
    Emulated,
}

const LEVELS: [Level; 9] = {
    use Level::*;
    [Portable, Avx2, AvxVnni, Avx512, Avx512Vnni, Neon, Dotprod, I8mm, Simd128]
};

/// Whether the CPU has all the features; without `std`, whether the build assumes them.
#[allow(unused_macros)]
macro_rules! cpu_has {
    ($detect:ident: $($feature:tt),+) => {{
        #[cfg(feature = "std")]
        let found = $(std::arch::$detect!($feature))&&+;
        #[cfg(not(feature = "std"))]
        let found = cfg!(all($(target_feature = $feature),+));
        found
    }};
}

fn is_amd() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
        // Asking takes long in a virtual machine.
        static VENDOR: AtomicU32 = AtomicU32::new(0);
        if VENDOR.load(Relaxed) == 0 {
            // SAFETY: every x86-64 processor has the instruction.
            #[allow(unsafe_code, unused_unsafe)]
            VENDOR.store(unsafe { core::arch::x86_64::__cpuid(0) }.ecx, Relaxed);
        }
        VENDOR.load(Relaxed).to_le_bytes() == *b"cAMD"
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl Level {
    fn is_present(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => cpu_has!(is_x86_feature_detected: "avx2", "fma", "f16c"),
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni => Self::Avx2.is_present() && cpu_has!(is_x86_feature_detected: "avxvnni"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_present()
                    && cpu_has!(is_x86_feature_detected: "avx512f", "avx512bw", "avx512dq", "avx512vl")
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni => Self::Avx512.is_present() && cpu_has!(is_x86_feature_detected: "avx512vnni"),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => cfg!(target_feature = "neon"),
            #[cfg(target_arch = "aarch64")]
            Self::Dotprod => Self::Neon.is_present() && cpu_has!(is_aarch64_feature_detected: "dotprod"),
            #[cfg(target_arch = "aarch64")]
            Self::I8mm => Self::Dotprod.is_present() && cpu_has!(is_aarch64_feature_detected: "i8mm"),
            // An engine refuses a whole module that has instructions it lacks, so there is nothing to detect.
            Self::Simd128 => cfg!(all(target_arch = "wasm32", target_feature = "simd128")),
            _ => false,
        }
    }

    /// The lowest level of its architecture.
    fn base(self) -> Self {
        [Self::Simd128, Self::Neon].into_iter().find(|&base| self >= base).unwrap_or(Self::Portable)
    }
}

impl Isa {
    /// Every name that [`capped`](Self::capped) accepts.
    pub const NAMES: [&str; 9] =
        ["portable", "avx2", "avxvnni", "avx512", "avx512vnni", "neon", "dotprod", "i8mm", "simd128"];

    /// The geometry of AVX-512 on plain arrays, so that its index logic is tested on every machine.
    #[cfg(test)]
    pub(crate) const EMULATED: Self = Self(Level::Emulated);

    /// What runs on every CPU: SSE2 on x86-64, and plain Rust elsewhere.
    pub const fn portable() -> Self {
        Self(Level::Portable)
    }

    /// The best that this CPU has. Without the `std` feature, the best that the build's target features promise.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::portable())
    }

    /// All that this CPU has, from worst to best.
    pub fn available() -> impl Iterator<Item = Self> {
        LEVELS.into_iter().filter(|level| level.is_present()).map(Self)
    }

    /// The best that this CPU has at or under the level called `name`, or `None` if that is not in
    /// [`NAMES`](Self::NAMES). A level of another architecture leaves only the portable kernels.
    pub fn capped(name: &str) -> Option<Self> {
        let cap = LEVELS[Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name))?];
        let under = |isa: &Self| isa.0 <= cap && isa.0.base() == cap.base();
        Some(Self::available().filter(under).last().unwrap_or(Self::portable()))
    }

    /// The best that this CPU has, capped by the variable `PTERON_ISA` as it was at the first call.
    ///
    /// An unknown name caps nothing; check it with [`capped`](Self::capped) to report it. Without the `std`
    /// feature this is [`detect`](Self::detect).
    pub fn current() -> Self {
        #[cfg(feature = "std")]
        {
            static CURRENT: pteron_parallel::fork::PerProcess<Isa> = pteron_parallel::fork::PerProcess::new();
            let cap = || Self::capped(&std::env::var("PTERON_ISA").ok()?);
            *CURRENT.get(|inherited| inherited.copied().or_else(cap).unwrap_or_else(Self::detect))
        }
        #[cfg(not(feature = "std"))]
        Self::detect()
    }

    /// The name that `PTERON_ISA` uses for this level.
    pub fn name(self) -> &'static str {
        Self::NAMES.get(self.0 as usize).unwrap_or(&"emulated")
    }

    /// A lower level, if that many floats would fill its vectors and not this one's.
    pub(crate) fn for_runs_of(self, len: usize) -> Self {
        match len {
            4..8 if self.has_avx2() => Self::portable(),
            8..16 if self.has_avx512() => Self(Level::Avx2),
            _ => self,
        }
    }

    /// Whether AVX2, FMA and F16C may be used.
    pub fn has_avx2(self) -> bool {
        (Level::Avx2..=Level::Avx512Vnni).contains(&self.0)
    }

    /// Whether AVX-512 F, BW, DQ and VL may be used.
    pub fn has_avx512(self) -> bool {
        matches!(self.0, Level::Avx512 | Level::Avx512Vnni)
    }

    /// Whether this is the level with 256-bit AVX-VNNI. The AVX-512 levels do not imply it.
    pub fn has_avx_vnni(self) -> bool {
        self.0 == Level::AvxVnni
    }

    /// Whether AVX-512 VNNI may be used.
    pub fn has_avx512_vnni(self) -> bool {
        self.0 == Level::Avx512Vnni
    }

    /// Whether NEON may be used.
    pub fn has_neon(self) -> bool {
        (Level::Neon..=Level::I8mm).contains(&self.0)
    }

    /// Whether Arm's `sdot` and `udot` may be used.
    pub fn has_dotprod(self) -> bool {
        matches!(self.0, Level::Dotprod | Level::I8mm)
    }

    /// Whether Arm's `smmla` and its relatives may be used.
    pub fn has_i8mm(self) -> bool {
        self.0 == Level::I8mm
    }

    /// Whether it multiplies pairs of bf16: AVX-512 BF16, or Arm's `bfdot`. Only the top levels may.
    pub fn has_bf16(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512Vnni => cpu_has!(is_x86_feature_detected: "avx512bf16"),
            #[cfg(target_arch = "aarch64")]
            Level::I8mm => cpu_has!(is_aarch64_feature_detected: "bf16"),
            #[cfg(test)]
            Level::Emulated => true,
            _ => false,
        }
    }

    /// Whether WebAssembly's 128-bit vectors may be used.
    pub fn has_simd128(self) -> bool {
        self.0 == Level::Simd128
    }

    /// Whether it adds vectors on units of their own while it multiplies, and has registers enough to use both: AMD's with
    /// AVX-512. The tests take that path wherever they can.
    pub(crate) fn has_spare_adders(self) -> bool {
        self.lanes() == crate::simd::MAX_LANES && (cfg!(test) || is_amd())
    }

    /// Whether the core reads memory fastest in order, when it is fetched well ahead, as AMD's do. Others do better with
    /// several places at once, because their prefetchers work on each page apart.
    pub fn reads_in_order(self) -> bool {
        self.has_avx2() && is_amd()
    }

    /// Floats in a vector.
    pub(crate) fn lanes(self) -> usize {
        crate::simd::with_vector!(self, V => <V as crate::simd::Vector>::LANES)
    }

    /// Whether there are 32 vector registers rather than 16.
    pub(crate) fn has_many_registers(self) -> bool {
        crate::simd::with_vector!(self, V => <V as crate::simd::Vector>::MANY_REGISTERS)
    }
}
