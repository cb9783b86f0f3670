//! Who is calling, and whether they may. The gate decides from a call's headers alone.

mod caller;
mod gate;
mod keyring;
mod revocation;
mod rules;

pub(crate) use caller::{Caller, current_caller};
pub(crate) use gate::{Admission, Gate};
pub(crate) use keyring::{Keyring, new_secret};
