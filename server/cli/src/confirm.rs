//! Asks before a command changes many things.

use std::io::{self, IsTerminal, Write};

use anyhow::{bail, ensure};

use crate::{exit::BadInput, text};

#[derive(clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Only say how many there are
    #[arg(long)]
    pub dry_run: bool,
}

impl Consent {
    /// Whether to do `action`, such as "cancel 3 runs". It fails if a person says no, or if there
    /// is nobody to ask.
    pub fn allows(&self, action: &str) -> anyhow::Result<bool> {
        if self.dry_run {
            text::print(&format!("Would {action}"))?;
        } else if !self.yes {
            if !io::stdin().is_terminal() {
                bail!(BadInput(format!("this would {action}; add --yes to go ahead")));
            }
            write!(io::stderr(), "This will {action}. Go ahead? [y/N] ")?;
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        }
        Ok(!self.dry_run)
    }
}
