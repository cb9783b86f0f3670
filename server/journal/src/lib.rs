//! Belfry's event log, checkpoints, retention and run history.
