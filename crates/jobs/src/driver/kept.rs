//! A reading that holds until its topic fires. A short job looks many times before then.

use aloft_control::{Control, Result, Shared, Subscription};

pub(super) struct Kept<T>(Shared<Option<Box<(Subscription, T)>>>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(Shared::default())
    }
}

impl<T: Clone> Kept<T> {
    /// Awaits `read` only if the last reading was of another topic, or may be out of date.
    pub(super) async fn get(
        &self,
        control: &Control,
        topic: &str,
        read: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some((changes, value)) = self.0.lock().as_deref()
            && changes.id() == topic
            && !changes.has_changed()
        {
            return Ok(value.clone());
        }
        let (changes, value) = (control.watch(topic), read.await?);
        *self.0.lock() = Some(Box::new((changes, value.clone())));
        Ok(value)
    }
}
