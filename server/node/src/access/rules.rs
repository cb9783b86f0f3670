//! The one table of who may make which call. A call that has no row is denied.

use belfry_proto::v1::token::Role::{self, Admin, Read, Submit, Worker};

#[derive(Clone, Copy)]
pub(super) enum Who {
    /// No token is needed.
    Anyone,
    /// These roles, in the namespace that the call names.
    InNamespace(&'static [Role]),
    /// These roles. The call shows and changes only what is within the caller's namespaces.
    Anywhere(&'static [Role]),
    /// An admin of all namespaces.
    ServerAdmin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Length {
    /// Once its message has been read and accepted, it gets its answer.
    Brief,
    /// A stream or a wait, which a revocation ends.
    Lasting,
}

const EVERY_ROLE: Who = Who::Anywhere(&[Admin, Submit, Worker, Read]);
const READERS: Who = Who::InNamespace(&[Admin, Submit, Read]);
const SUBMITTERS: Who = Who::InNamespace(&[Admin, Submit]);
const WORKERS: Who = Who::InNamespace(&[Admin, Worker]);
const ADMINS: Who = Who::InNamespace(&[Admin]);

/// The row for a path such as `/belfry.v1.Scheduler/GetJob`.
pub(super) fn rule(path: &str) -> Option<(Who, Length)> {
    use Length::{Brief, Lasting};

    let (service, method) = path.strip_prefix('/')?.split_once('/')?;
    Some(match service {
        "belfry.v1.Scheduler" => match method {
            "Enqueue" | "RunJob" | "CancelRun" | "MoveRun" | "RetryRun" => (SUBMITTERS, Brief),
            "GetJob" | "ListJobs" | "ExplainJob" | "PreviewTrigger" => (READERS, Brief),
            "GetRun" | "ListRuns" => (READERS, Brief),
            "GetCalendar" | "ListCalendars" | "ListQueues" => (READERS, Brief),
            "WaitRun" | "StreamRunLog" | "StreamEvents" => (READERS, Lasting),
            "ScheduleJob" | "DeleteJob" | "Backfill" => (ADMINS, Brief),
            "PauseTrigger" | "ResumeTrigger" | "ReplanTriggers" => (ADMINS, Brief),
            "ReleaseRun" | "CancelRuns" | "RetryRuns" => (ADMINS, Brief),
            "SetCalendar" | "DeleteCalendar" | "SetQueue" => (ADMINS, Brief),
            _ => return None,
        },
        "belfry.v1.Workers" => match method {
            "Work" => (WORKERS, Lasting),
            "ListWorkers" => (READERS, Brief),
            "DrainWorker" => (ADMINS, Brief),
            _ => return None,
        },
        "belfry.v1.Admin" => match method {
            "ListNamespaces" => (EVERY_ROLE, Brief),
            "CreateToken" | "ListTokens" | "RotateToken" | "RevokeToken" => {
                (Who::Anywhere(&[Admin]), Brief)
            }
            "Backup" => (Who::ServerAdmin, Lasting),
            "GetCluster" | "Rebalance" => (Who::ServerAdmin, Brief),
            "CreateNamespace" | "DeleteNamespace" | "ListChanges" => (Who::ServerAdmin, Brief),
            _ => return None,
        },
        "grpc.health.v1.Health" => (Who::Anyone, Brief),
        "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection" => {
            (EVERY_ROLE, Lasting)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_types::FileDescriptorSet;

    use super::*;

    #[test]
    fn every_call_has_a_row_and_every_stream_is_lasting() {
        let files = FileDescriptorSet::decode(belfry_proto::DESCRIPTORS).unwrap().file;
        for service in files.iter().flat_map(|file| &file.service) {
            for method in &service.method {
                let path = format!("/belfry.v1.{}/{}", service.name(), method.name());
                let (_, length) = rule(&path).unwrap_or_else(|| panic!("{path} has no row"));
                if method.client_streaming() || method.server_streaming() {
                    assert_eq!(length, Length::Lasting, "{path}");
                }
            }
        }
    }
}
