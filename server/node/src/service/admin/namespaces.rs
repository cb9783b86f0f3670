//! What the calls about namespaces do to the catalog. The keeper does the rest.

use belfry_engine::api_time;
use belfry_proto::{DEFAULT_NAME, limits, v1 as api};
use tonic::Status;

use crate::{
    access::Caller,
    catalog::{Contents, NamespaceRecord},
    driver::wall_time,
};

pub(super) fn create(contents: &mut Contents, caller: &Caller, name: &str) -> Result<(), Status> {
    match contents.namespaces.get(name) {
        Some(old) if old.is_deleted => {
            Err(Status::unavailable(format!("the old {name:?} is still being erased; try again")))
        }
        Some(_) => Err(Status::already_exists(format!("there is already a namespace {name:?}"))),
        None if contents.namespaces.len() >= limits::MAX_NAMESPACES => {
            Err(Status::resource_exhausted(format!(
                "there are {} namespaces, which is the most allowed; delete one first",
                limits::MAX_NAMESPACES
            )))
        }
        None => {
            let record = NamespaceRecord {
                // The revision that this change will have, and no other.
                id: contents.head.revision + 1,
                created: Some(wall_time()),
                creator: caller.name().into(),
                is_deleted: false,
            };
            contents.namespaces.insert(name.into(), record);
            Ok(())
        }
    }
}

pub(super) fn delete(contents: &mut Contents, name: &str) -> Result<(), Status> {
    if name == DEFAULT_NAME {
        return Err(Status::failed_precondition(format!("{name:?} cannot be deleted")));
    }
    contents.namespaces.get_mut(name).ok_or_else(|| not_found(name))?.is_deleted = true;
    Ok(())
}

pub(super) fn list(contents: &Contents, caller: &Caller) -> Vec<api::Namespace> {
    let all = contents.namespaces.iter();
    all.filter(|(_, record)| !record.is_deleted && caller.scope.has(record.id))
        .map(|(name, record)| api::Namespace {
            name: name.clone(),
            create_time: record.created.map(api_time),
            creator: record.creator.clone(),
        })
        .collect()
}

pub(super) fn not_found(name: &str) -> Status {
    Status::not_found(format!("there is no namespace {name:?}"))
}
