//! A backup's file: a gzipped tar of `manifest.json`, `tables/TABLE/BATCH` and `keys/CHANNEL/PATH`.

use std::io::{Read, Write};
use std::path::Component;

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::store::Contents;

const MANIFEST: &str = "manifest.json";
const FORMAT: u32 = 1;
/// Postgres has no longer row, and SQLite's files are far smaller.
const LARGEST_PART: u64 = 2 << 30;
const DAMAGED: &str = "it is no backup of Steward's, or is damaged or cut short";

#[derive(Serialize, Deserialize)]
struct Manifest<Rest> {
    format: u32,
    steward: String,
    #[serde(flatten)]
    contents: Rest,
}

pub enum Part {
    Rows { table: String, batch: Vec<u8> },
    Key { channel: String, path: String, bytes: Vec<u8> },
}

pub struct Writer<W: Write> {
    tar: tar::Builder<GzEncoder<W>>,
    time: u64,
    batches: usize,
}

impl<W: Write> Writer<W> {
    pub fn new(file: W, contents: &Contents) -> Result<Self> {
        let tar = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        let mut writer = Self { tar, time: contents.taken_at.timestamp() as u64, batches: 0 };
        let manifest = Manifest { format: FORMAT, steward: env!("CARGO_PKG_VERSION").into(), contents };
        writer.add(MANIFEST, &serde_json::to_vec_pretty(&manifest)?)?;
        Ok(writer)
    }

    pub fn rows(&mut self, table: &str, batch: &[u8]) -> Result<()> {
        self.batches += 1;
        self.add(&format!("tables/{table}/{:06}", self.batches), batch)
    }

    pub fn key(&mut self, channel: &str, path: &str, bytes: &[u8]) -> Result<()> {
        self.add(&format!("keys/{channel}/{path}"), bytes)
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.tar.into_inner()?.finish()?.flush()?)
    }

    fn add(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(self.time);
        Ok(self.tar.append_data(&mut header, path, bytes)?)
    }
}

pub struct Reader<R: Read>(tar::Archive<GzDecoder<R>>);

impl<R: Read> Reader<R> {
    pub fn new(file: R) -> Self {
        let mut tar = tar::Archive::new(GzDecoder::new(file));
        // So it reads past the tar's end to gzip's checksum, which vouches for all that came before.
        tar.set_ignore_zeros(true);
        Self(tar)
    }

    /// No part is sure to be sound until all have been read.
    pub fn open(&mut self) -> Result<(Contents, impl Iterator<Item = Result<Part>>)> {
        let mut files = self.0.entries()?.map(|entry| read(entry?));
        let (path, bytes) = files.next().context(DAMAGED)?.context(DAMAGED)?;
        ensure!(path == [MANIFEST], DAMAGED);
        let Manifest::<serde_json::Value> { format, steward, contents } =
            serde_json::from_slice(&bytes).context(DAMAGED)?;
        ensure!(format == FORMAT, "it is from Steward {steward}, whose format this one does not know");
        let parts = files.map(|file| {
            let (path, bytes) = file.context(DAMAGED)?;
            Ok(match &path[..] {
                [kind, table, _] if kind == "tables" => Part::Rows { table: table.clone(), batch: bytes },
                [kind, channel, rest @ ..] if kind == "keys" && !rest.is_empty() => {
                    Part::Key { channel: channel.clone(), path: rest.join("/"), bytes }
                }
                _ => bail!("{} is no part of a backup", path.join("/")),
            })
        });
        Ok((serde_json::from_value(contents).context(DAMAGED)?, parts))
    }
}

fn read(mut entry: tar::Entry<impl Read>) -> Result<(Vec<String>, Vec<u8>)> {
    let path = entry.path()?.into_owned();
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(is_plain && entry.size() <= LARGEST_PART, "{} cannot be part of one", path.display());
    let mut bytes = Vec::new();
    ensure!(entry.read_to_end(&mut bytes)? as u64 == entry.size(), "{} ends early", path.display());
    Ok((path.iter().map(|name| name.to_string_lossy().into_owned()).collect(), bytes))
}
