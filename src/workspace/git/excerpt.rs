//! Fits a patch into a request, so that no file crowds out the others.

use crate::domain::text::cut;

/// With more, none would get enough room to be read.
const MOST_FILES: usize = 30;
const HEADER: &str = "\ndiff --git ";

/// The start of each file's part, in about `room` bytes. What short parts leave over goes to the long ones.
pub fn excerpt(patch: &str, mut room: usize) -> String {
    let mut bounds = vec![0];
    bounds.extend(patch.match_indices(HEADER).map(|(at, _)| at + 1).chain([patch.len()]));
    let parts: Vec<_> = bounds.windows(2).map(|it| patch[it[0]..it[1]].trim_end_matches('\n')).collect();
    let (shown, rest) = parts.split_at(parts.len().min(MOST_FILES));

    let mut sizes: Vec<_> = shown.iter().map(|part| part.len()).collect();
    sizes.sort_unstable();
    let mut share = 0;
    for (at, size) in sizes.iter().enumerate() {
        share = room / (sizes.len() - at);
        if *size > share {
            break;
        }
        room -= size;
    }
    let more = (!rest.is_empty()).then(|| format!("… ({} more files cut)", rest.len()));
    shown.iter().map(|part| cut(part, share)).chain(more).collect::<Vec<_>>().join("\n")
}
