//! The user that a job file names.

use std::ffi::CString;

use nix::unistd::{Uid, User, geteuid, getgrouplist};

use crate::supervisor::protocol::Credentials;

#[derive(Clone, Debug)]
pub struct Account {
    /// `None` if the worker already runs as this user.
    pub credentials: Option<Credentials>,
    pub env: [(&'static str, String); 3],
}

impl Account {
    pub fn find(name_or_id: &str) -> Result<Self, String> {
        let unreadable = |error| format!("cannot look up {name_or_id:?}: {error}");
        let user = match name_or_id.parse() {
            Ok(id) => User::from_uid(Uid::from_raw(id)),
            Err(_) => User::from_name(name_or_id),
        };
        let user = user.map_err(unreadable)?;
        let user = user.ok_or_else(|| format!("this machine has no user {name_or_id:?}"))?;

        let credentials = if user.uid == geteuid() {
            None
        } else if geteuid().is_root() {
            let name = CString::new(user.name.as_str()).unwrap_or_default();
            let groups = getgrouplist(&name, user.gid).map_err(unreadable)?;
            let groups = groups.iter().map(|group| group.as_raw()).collect();
            Some(Credentials { uid: user.uid.as_raw(), gid: user.gid.as_raw(), groups })
        } else {
            return Err(format!("only root can run a command as {name_or_id:?}"));
        };
        let home = user.dir.to_string_lossy().into_owned();
        let env = [("HOME", home), ("USER", user.name.clone()), ("LOGNAME", user.name)];
        Ok(Self { credentials, env })
    }
}
