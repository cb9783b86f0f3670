/// Names a run. A string converts to one, as the run's id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunRef {
    pub(crate) id: String,
    pub(crate) unique_key: String,
}

impl RunRef {
    /// The run with this id.
    pub fn id(id: impl Into<String>) -> Self {
        Self { id: id.into(), unique_key: String::new() }
    }

    /// The unfinished run with this unique key.
    pub fn unique_key(key: impl Into<String>) -> Self {
        Self { id: String::new(), unique_key: key.into() }
    }
}

impl<T: AsRef<str>> From<T> for RunRef {
    fn from(id: T) -> Self {
        Self::id(id.as_ref())
    }
}
