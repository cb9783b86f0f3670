//! Belfry's durable key-value interface and its sled implementation.
