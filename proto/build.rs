//! Compiles the `.proto` files with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=belfry");
    let mut compiler = protox::Compiler::new(["."])?;
    // Source info carries the comments that `grpcurl describe` prints.
    compiler.include_source_info(true).include_imports(true);
    let services = ["admin", "scheduler", "workers"];
    compiler.open_files(services.map(|name| format!("belfry/v1/{name}.proto")))?;

    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    let grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
    tonic_prost_build::configure()
        .build_client(grpc)
        .build_server(grpc)
        // Equal definitions must encode to equal bytes.
        .btree_map(".")
        .bytes(".belfry.v1.Payload.binary")
        // Few firings have one, and each firing is moved several times.
        .boxed(".belfry.v1.Firing.parent")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
