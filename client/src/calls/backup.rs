//! Taking a backup.

use futures_util::{StreamExt, TryStreamExt};

use super::Listing;
use crate::{
    Client, Error,
    proto::{BackupRequest, admin_client::AdminClient},
};

impl Client {
    /// The pieces of a backup file of the whole server, in order. The file is whole only if they
    /// end with no error.
    pub async fn backup(&self) -> Result<Listing<Vec<u8>>, Error> {
        let pieces = call!(self, AdminClient<_>, backup, BackupRequest {}).await?;
        Ok(pieces.map_ok(|piece| piece.data).map_err(Error::from).boxed())
    }
}
