//! Generates the protocol's code with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=fedra");
    let descriptors = protox::compile(["fedra/v1/site.proto", "fedra/v1/jobs.proto"], ["."])?;
    tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?;
    Ok(())
}
