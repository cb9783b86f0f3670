//! Who is calling, and whether they may. The gate decides from a call's headers alone.

mod admission;
mod caller;
mod gate;
mod keyring;
mod rules;

pub(crate) use admission::{Admission, Judge};
pub(crate) use caller::{Caller, current_caller};
pub(crate) use gate::Gate;
pub(crate) use keyring::{Keyring, is_same_secret, new_secret};
pub(crate) use rules::Length;
