//! A backup file's frames. What is in their entries is the `journal` target's part.

use belfry_journal::{BackupError, BackupItem, BackupReader, BackupWriter};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub fn seeds() -> Vec<Vec<u8>> {
    let entry = |size| BackupItem::Entry(b"key".to_vec(), vec![7; size]);
    let items = [BackupItem::Space("default".into()), entry(0), entry(200)];
    (0..=items.len()).map(|count| write(1, &items[..count])).collect()
}

pub fn run(input: &[u8]) -> bool {
    read(input).ok();
    let Ok((time, items)) = read(&with_right_checksums(input)) else { return false };
    assert_eq!(read(&write(time, &items)).unwrap(), (time, items));
    true
}

fn write(time: i64, items: &[BackupItem]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = BackupWriter::new(&mut file, time).unwrap();
    items.iter().for_each(|item| writer.write(item.clone()).unwrap());
    writer.finish().unwrap();
    file
}

fn read(file: &[u8]) -> Result<(i64, Vec<BackupItem>), BackupError> {
    let mut reader = BackupReader::new(file)?;
    let items = std::iter::from_fn(|| reader.read().transpose()).collect::<Result<_, _>>()?;
    Ok((reader.time(), items))
}

/// A fuzzer would never get past a checksum by itself.
fn with_right_checksums(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    let start = file.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let (mut rest, mut checksum) = (&mut file[start..], 0);
    while let Some((length, after)) = rest.split_first_chunk_mut()
        && let Some((frame, after)) =
            after.split_at_mut_checked(u32::from_be_bytes(*length) as usize)
        && let Some((stored, after)) = after.split_first_chunk_mut()
    {
        checksum = xxh3_64_with_seed(frame, checksum);
        (*stored, rest) = (checksum.to_be_bytes(), after);
    }
    file
}
