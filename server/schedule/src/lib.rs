//! When a Belfry trigger fires next.
