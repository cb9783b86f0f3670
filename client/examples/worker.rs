//! A complete worker. It greets the name in each `greet` run's payload, such as `"Ada"`.

use belfry_client::{Client, Context, Error, Worker};

async fn greet(context: Context, name: String) {
    println!("start {}", context.run_id());
    println!("hello, {name}");
    println!("end {}", context.run_id());
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    Worker::new(Client::from_env()?).handle("greet", greet).run().await
}
