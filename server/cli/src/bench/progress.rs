//! A progress bar, which shows only on a terminal and is gone once it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Few, so that drawing takes nothing from what is measured.
const DRAWS_PER_SECOND: u8 = 4;

pub fn bar(doing: &'static str, steps: impl Into<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:12} {wide_bar} {percent:>3}% {elapsed:>4}");
    let target = ProgressDrawTarget::stderr_with_hz(DRAWS_PER_SECOND);
    ProgressBar::with_draw_target(Some(steps.into()), target)
        .with_style(style.expect("the template is valid"))
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}

/// Shows a bar for work that takes about this long.
pub async fn during<T>(doing: &'static str, time: Duration, work: impl Future<Output = T>) -> T {
    let step = Duration::from_secs(1) / u32::from(DRAWS_PER_SECOND);
    let bar = bar(doing, time.div_duration_f64(step) as u64);
    let advance = async {
        loop {
            tokio::time::sleep(step).await;
            bar.inc(1);
        }
    };
    tokio::select! {
        result = work => result,
        never = advance => never,
    }
}
