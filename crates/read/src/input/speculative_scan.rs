//! Visits the fatbins of a library while the rest of it is still being inflated.
//!
//! What a fatbin is for shows only in the section table, which comes last. So each is visited on the guess that it is
//! linked code, and the ordinary scan of the whole file takes over the results that it would have had to compute.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use memchr::memmem;

use super::binary::{Links, Region};
use super::blob::Blob;
use super::early_results::Early;
use super::fatbin::{self, Fatbin};
use super::host::Role;
use super::kind::Kind;
use super::place::Place;
use super::scan_result::Found;
use super::scanner::Scanner;

impl<T: Send> Scanner<'_, T> {
    /// Takes in all of `stream`. If it is a long host file, idle threads visit its fatbins meanwhile.
    pub fn receive(&self, stream: impl Read, kind: Kind, place: &Place) -> io::Result<(Blob<'static>, Early<T>)> {
        let spill = OnceCell::new();
        if kind != Kind::Host {
            return Ok((Blob::of_stream(stream, &spill, |_, _| ())?, Early::default()));
        }
        let (early, is_whole, mut arrivals) = (Early::default(), AtomicBool::new(false), Arrivals::default());
        let blob = rayon::in_place_scope_fifo(|scope| {
            let (early, is_whole) = (&early, &is_whole);
            let blob = Blob::of_stream(stream, &spill, |file, chunk| {
                for range in arrivals.completed_by(chunk) {
                    scope.spawn_fifo(move |_| {
                        if !is_whole.load(Ordering::Relaxed)
                            && let Some(found) = self.visit_early(file, range.clone(), place)
                        {
                            early.insert(range, found);
                        }
                    });
                }
            });
            is_whole.store(true, Ordering::Relaxed);
            blob
        })?;
        Ok((blob, early))
    }

    fn visit_early(&self, file: &File, range: Range<usize>, place: &Place) -> Option<Found<T>> {
        let blob = Blob::map(file).ok()?;
        let fatbin = Fatbin::parse(&blob, range, || ());
        let region = Region { file: (&blob).into(), place, role: Role::Linked, links: &Links::default() };
        fatbin.damage.is_none().then(|| self.fatbin(&region, &fatbin))
    }
}

/// Follows a stream for fatbins. One whose header lies across two chunks is missed, and left to the ordinary scan.
#[derive(Default)]
struct Arrivals {
    received: usize,
    /// The one that has started, and not yet ended.
    open: Option<Range<usize>>,
}

impl Arrivals {
    fn completed_by(&mut self, chunk: &[u8]) -> Vec<Range<usize>> {
        let (base, mut at, mut completed) = (self.received, 0, Vec::new());
        self.received += chunk.len();
        let next_from = |at: usize| {
            let start = at + memmem::find(&chunk[at..], fatbin::SIGNATURE)?;
            Some(base + start..(base + start).saturating_add(fatbin::claimed_size(&chunk[start..])?))
        };
        while let Some(range) = self.open.take().or_else(|| next_from(at)) {
            if range.end > self.received {
                self.open = Some(range);
                break;
            }
            at = range.end - base;
            completed.push(range);
        }
        completed
    }
}
