//! Client and worker runtime for the Belfry job scheduler.
