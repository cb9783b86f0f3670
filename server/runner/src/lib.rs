//! Belfry's job files and command worker.
