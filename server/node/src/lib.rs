//! A Belfry server: the engine's driver and the gRPC services.
