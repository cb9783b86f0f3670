//! Calls that are made of plain bytes, with none of a stub's checks.

use prost::bytes::{Buf, BufMut, Bytes};
use tonic::{
    Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    transport::Channel,
};

use super::Caller;

pub struct RawClient {
    pub channel: Channel,
    pub caller: Caller<'static>,
}

impl RawClient {
    /// Calls a method such as `Scheduler/Enqueue`, and returns its first reply, if it has any.
    pub async fn call(&self, method: &str, request: impl Into<Bytes>) -> Result<Vec<u8>, Status> {
        Ok(self.open(method, request).await?.message().await?.unwrap_or_default())
    }

    pub async fn open(
        &self,
        method: &str,
        request: impl Into<Bytes>,
    ) -> Result<tonic::Streaming<Vec<u8>>, Status> {
        let mut grpc = Grpc::new(self.channel.clone());
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let path = format!("/belfry.v1.{method}").parse().unwrap();
        Ok(grpc
            .server_streaming(self.caller.request(request.into()), path, Plain)
            .await?
            .into_inner())
    }
}

struct Plain;

impl Codec for Plain {
    type Encode = Bytes;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, item: Bytes, buffer: &mut EncodeBuf) -> Result<(), Status> {
        buffer.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Plain {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}
