/// What observing one thing found. `Unknown` never justifies a create, an init or a delete.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fact<T> {
    Present(T),
    Absent,
    /// Says why it could not be observed.
    Unknown(String),
}

impl<T> Fact<T> {
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Unknown(_) => None,
        }
    }

    pub fn as_ref(&self) -> Fact<&T> {
        match self {
            Self::Present(value) => Fact::Present(value),
            Self::Absent => Fact::Absent,
            Self::Unknown(why) => Fact::Unknown(why.clone()),
        }
    }
}
