//! Calls about calendars.

use super::{Listing, new_id};
use crate::{Client, Error, proto};

impl Client {
    /// Creates or replaces a calendar, and plans the triggers that use it again.
    pub async fn set_calendar(
        &self,
        calendar: impl Into<proto::Calendar>,
    ) -> Result<proto::SetCalendarResponse, Error> {
        let calendar = Some(calendar.into());
        let request = proto::SetCalendarRequest { calendar, request_id: new_id() };
        call!(self.patient(), set_calendar, request).await
    }

    /// Returns a calendar, and how many jobs use it.
    pub async fn get_calendar(
        &self,
        name: impl Into<String>,
    ) -> Result<proto::GetCalendarResponse, Error> {
        call!(self, get_calendar, proto::GetCalendarRequest { name: name.into() }).await
    }

    /// Lists the calendars in the order of their names.
    pub fn list_calendars(&self) -> Listing<proto::Calendar> {
        self.pages(String::new(), |client, page_token| async move {
            let request = proto::ListCalendarsRequest { page_token, ..Default::default() };
            let page = call!(client, list_calendars, request).await?;
            Ok((page.calendars, page.next_page_token))
        })
    }

    /// Deletes a calendar that no trigger uses.
    pub async fn delete_calendar(&self, name: impl Into<String>) -> Result<(), Error> {
        let request = proto::DeleteCalendarRequest { name: name.into(), request_id: new_id() };
        call!(self, delete_calendar, request).await.map(drop)
    }
}
