//! The backup file. It holds the keys and values of the [`Store`](belfry_store::Store) interface,
//! and so depends on no one store.
//!
//! A line that names the format is followed by frames. A frame is a length in 4 bytes, a [`Frame`]
//! and a checksum in 8, both big-endian. The checksum is XXH3 of the frame, seeded with the one
//! before it, so a frame can be neither lost nor moved.

use std::io::{self, BufRead, Read, Write};

use belfry_engine::Micros;
use prost::{Message, Oneof};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const FORMAT: u32 = 1;
const FORMAT_PREFIX: &str = "belfry backup format ";
/// Far above any value in a store.
const MAX_FRAME_BYTES: u32 = 128 * 1024 * 1024;

/// Why a backup cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// It does not start as one.
    #[error("it is not a Belfry backup")]
    NotABackup,
    /// A later release wrote it.
    #[error(
        "it has format {0}, but this Belfry reads only format {FORMAT}; use the newer Belfry that \
         wrote it"
    )]
    NewerFormat(u32),
    /// It is not as it was written.
    #[error("it is damaged: {cause} at byte {offset}. Use another copy, or an earlier backup")]
    Damaged {
        /// What is wrong.
        cause: &'static str,
        /// Where the frame starts.
        offset: u64,
    },
    /// The system refused a read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a backup holds, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BackupItem {
    /// The entries that follow belong to this namespace of the store.
    Space(String),
    /// A key and its value.
    Entry(Vec<u8>, Vec<u8>),
}

#[derive(Clone, PartialEq, Message)]
struct Frame {
    #[prost(oneof = "Content", tags = "1, 2, 3, 4")]
    content: Option<Content>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Content {
    /// First: when the backup was begun.
    #[prost(sfixed64, tag = 1)]
    Time(Micros),
    #[prost(string, tag = 2)]
    Space(String),
    #[prost(message, tag = 3)]
    Entry(Entry),
    /// Last. A file without it has been cut short.
    #[prost(message, tag = 4)]
    End(()),
}

#[derive(Clone, PartialEq, Message)]
struct Entry {
    #[prost(bytes = "vec", tag = 1)]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    value: Vec<u8>,
}

/// Writes a backup. Nothing will read it unless it is [finished](Self::finish).
pub struct BackupWriter<W> {
    output: W,
    checksum: u64,
}

impl<W: Write> BackupWriter<W> {
    /// Starts a backup of what there is at `time`.
    pub fn new(mut output: W, time: Micros) -> io::Result<Self> {
        writeln!(output, "{FORMAT_PREFIX}{FORMAT}")?;
        let mut writer = Self { output, checksum: 0 };
        writer.write_frame(Content::Time(time))?;
        Ok(writer)
    }

    /// Adds the next item.
    pub fn write(&mut self, item: BackupItem) -> io::Result<()> {
        self.write_frame(match item {
            BackupItem::Space(name) => Content::Space(name),
            BackupItem::Entry(key, value) => Content::Entry(Entry { key, value }),
        })
    }

    /// Marks the backup as whole.
    pub fn finish(mut self) -> io::Result<()> {
        self.write_frame(Content::End(()))?;
        self.output.flush()
    }

    fn write_frame(&mut self, content: Content) -> io::Result<()> {
        let frame = Frame { content: Some(content) }.encode_to_vec();
        self.checksum = xxh3_64_with_seed(&frame, self.checksum);
        self.output.write_all(&(frame.len() as u32).to_be_bytes())?;
        self.output.write_all(&frame)?;
        self.output.write_all(&self.checksum.to_be_bytes())
    }
}

/// Reads a backup. It is whole only once [`read`](Self::read) has returned `None`.
pub struct BackupReader<R> {
    input: R,
    time: Micros,
    checksum: u64,
    /// Of the frame that was read last, and of the next.
    offset: u64,
    next_offset: u64,
}

impl<R: BufRead> BackupReader<R> {
    /// Reads the start of a backup.
    pub fn new(mut input: R) -> Result<Self, BackupError> {
        let mut line = Vec::new();
        input.by_ref().take(FORMAT_PREFIX.len() as u64 + 12).read_until(b'\n', &mut line)?;
        let number = |line| str::from_utf8(line).ok()?.strip_prefix(FORMAT_PREFIX)?.parse().ok();
        match line.strip_suffix(b"\n").and_then(number) {
            Some(FORMAT) => {}
            Some(newer) if newer > FORMAT => return Err(BackupError::NewerFormat(newer)),
            _ => return Err(BackupError::NotABackup),
        }
        let next_offset = line.len() as u64;
        let mut reader = Self { input, time: 0, checksum: 0, offset: 0, next_offset };
        match reader.read_frame()? {
            Content::Time(time) => Ok(Self { time, ..reader }),
            _ => Err(reader.damaged("its time is missing")),
        }
    }

    /// When the backup was begun. It holds all that had been acknowledged by then.
    pub fn time(&self) -> Micros {
        self.time
    }

    /// The next item, or nothing at the end.
    pub fn read(&mut self) -> Result<Option<BackupItem>, BackupError> {
        match self.read_frame()? {
            Content::Space(name) => Ok(Some(BackupItem::Space(name))),
            Content::Entry(Entry { key, value }) => Ok(Some(BackupItem::Entry(key, value))),
            Content::End(()) if self.input.fill_buf()?.is_empty() => Ok(None),
            Content::End(()) => Err(self.damaged("something follows its end")),
            Content::Time(_) => Err(self.damaged("it starts again")),
        }
    }

    fn read_frame(&mut self) -> Result<Content, BackupError> {
        self.offset = self.next_offset;
        let length = self.read_bytes(4)?.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
        if length > MAX_FRAME_BYTES {
            return Err(self.damaged("a length is wrong"));
        }
        let frame = self.read_bytes(length)?;
        self.checksum = xxh3_64_with_seed(&frame, self.checksum);
        if self.read_bytes(8)? != self.checksum.to_be_bytes() {
            return Err(self.damaged("a checksum is wrong"));
        }
        let content = Frame::decode(&*frame).ok().and_then(|frame| frame.content);
        content.ok_or_else(|| self.damaged("a frame is of no known kind"))
    }

    /// Memory grows with what is really there, whatever `count` claims.
    fn read_bytes(&mut self, count: u32) -> Result<Vec<u8>, BackupError> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(count.into()).read_to_end(&mut bytes)?;
        self.next_offset += u64::from(count);
        if bytes.len() < count as usize { Err(self.damaged("it is cut short")) } else { Ok(bytes) }
    }

    fn damaged(&self, cause: &'static str) -> BackupError {
        BackupError::Damaged { cause, offset: self.offset }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items() -> Vec<BackupItem> {
        let entry = |key: u8, size| BackupItem::Entry(vec![key], vec![key; size]);
        vec![BackupItem::Space("a".into()), entry(1, 0), entry(2, 300), entry(3, 300)]
    }

    fn written() -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = BackupWriter::new(&mut bytes, 77).unwrap();
        items().into_iter().for_each(|item| writer.write(item).unwrap());
        writer.finish().unwrap();
        bytes
    }

    fn read(bytes: &[u8]) -> Result<(Micros, Vec<BackupItem>), BackupError> {
        let mut reader = BackupReader::new(bytes)?;
        let items = std::iter::from_fn(|| reader.read().transpose()).collect::<Result<_, _>>()?;
        Ok((reader.time(), items))
    }

    #[test]
    fn it_reads_back_and_every_cut_flipped_bit_or_extra_byte_is_refused() {
        let bytes = written();
        assert_eq!(read(&bytes).unwrap(), (77, items()));
        for place in 0..bytes.len() {
            assert!(read(&bytes[..place]).is_err(), "cut at {place}");
            for bit in 0..8 {
                let mut flipped = bytes.clone();
                flipped[place] ^= 1 << bit;
                assert!(read(&flipped).is_err(), "bit {bit} at {place}");
            }
        }
        assert!(read(&[&bytes[..], &[0]].concat()).is_err());
    }

    #[test]
    fn a_newer_format_and_another_kind_of_file_are_named() {
        assert!(matches!(read(b"belfry backup format 2\n"), Err(BackupError::NewerFormat(2))));
        assert!(matches!(read(b"jobs:\n"), Err(BackupError::NotABackup)));
    }
}
