//! Belfry's scheduling state machine.
