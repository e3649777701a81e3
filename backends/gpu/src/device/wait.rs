//! Waits for the device. A thread blocks; in a browser the host suspends the whole module instead.

#[cfg(not(target_family = "wasm"))]
mod system {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::OnceLock;
    use std::time::Duration;

    pub(crate) use pollster::block_on;
    use pteron_runtime::{Result, ensure};

    pub(crate) fn has_api() -> bool {
        true
    }

    /// A forked child has none of the driver's threads, and would wait for them for ever.
    pub(crate) fn ensure_same_process() -> Result<()> {
        static FIRST: OnceLock<u32> = OnceLock::new();
        ensure!(
            *FIRST.get_or_init(std::process::id) == std::process::id(),
            Unsupported,
            "a process that was forked after the GPU was opened cannot use it; start it afresh, as Python's `spawn` does"
        );
        Ok(())
    }

    /// Lets the device get on with a submission, for a moment at most. Returns false if it is lost.
    pub(crate) fn pause(device: &wgpu::Device, submission: &Option<wgpu::SubmissionIndex>) -> bool {
        let (submission_index, timeout) = (submission.clone(), Some(Duration::from_millis(20)));
        // wgpu panics if the driver reports the loss while it waits.
        let polled = catch_unwind(AssertUnwindSafe(|| {
            device.poll(wgpu::PollType::Wait { submission_index, timeout })
        }));
        matches!(polled, Ok(Ok(_) | Err(wgpu::PollError::Timeout)))
    }

    pub(crate) fn wake() {}
}

#[cfg(target_family = "wasm")]
#[allow(unsafe_code, reason = "these are imports")]
mod system {
    use std::sync::Arc;
    use std::task::{Context, Poll, Wake, Waker};

    use pteron_runtime::Result;

    // SAFETY: they take and give only numbers, and the package's JavaScript defines them so.
    #[link(wasm_import_module = "host")]
    unsafe extern "C" {
        /// Returns after the next `gpu_wake`, or a moment. The browser's event loop runs meanwhile.
        safe fn gpu_pause();
        safe fn gpu_wake();
        safe fn gpu_exists() -> u32;
    }

    struct Host;

    impl Wake for Host {
        fn wake(self: Arc<Self>) {
            gpu_wake();
        }
    }

    pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
        let (mut future, waker) = (std::pin::pin!(future), Waker::from(Arc::new(Host)));
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(value) => return value,
                Poll::Pending => gpu_pause(),
            }
        }
    }

    pub(crate) fn has_api() -> bool {
        gpu_exists() != 0
    }

    pub(crate) fn ensure_same_process() -> Result<()> {
        Ok(())
    }

    pub(crate) fn pause(_: &wgpu::Device, _: &Option<wgpu::SubmissionIndex>) -> bool {
        gpu_pause();
        true
    }

    pub(crate) fn wake() {
        gpu_wake();
    }
}

pub(super) use system::{block_on, ensure_same_process, has_api, pause, wake};
