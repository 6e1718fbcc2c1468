//! The messages of one call of `send_batch`.

use crate::series::{Series, Stamper, apply_stamp};

const CACHE_LINE: usize = 64;

/// A copy of the payload for each message of a batch.
#[derive(Debug)]
pub(crate) struct Batch {
    payloads: Vec<u8>,
    stride: usize,
    stampers: Vec<Stamper>,
    /// Always empty. It keeps the memory of the list from one call to the next.
    spare: Vec<&'static [u8]>,
}

impl Batch {
    pub(crate) fn new(series: &Series, messages: usize) -> Self {
        let stride = series.size().max(1).next_multiple_of(CACHE_LINE);
        let mut payload = series.unstamped().to_vec();
        payload.resize(stride, 0);
        let (payloads, stampers) = (payload.repeat(messages), vec![Stamper::default(); messages]);
        Self { payloads, stride, stampers, spare: Vec::with_capacity(messages) }
    }

    /// Stamps the next messages of `series`, at most `left` of them, and subtracts them from
    /// `left`.
    #[inline]
    pub(crate) fn next(&mut self, series: &mut Series, left: &mut u64) -> Lent<'_> {
        let count = (self.stampers.len() as u64).min(*left);
        *left -= count;
        let mut messages: Vec<&[u8]> = std::mem::take(&mut self.spare);
        let payloads = self.payloads.chunks_exact_mut(self.stride).take(count as usize);
        if series.varies() {
            messages.extend(payloads.zip(&mut self.stampers).map(|(payload, stamper)| {
                stamper.finish(payload, series.next_len(), series.advance())
            }));
        } else {
            // Each stamp covers the last one, so there is nothing to restore.
            let size = series.size();
            messages.extend(payloads.map(|payload| {
                apply_stamp(&mut payload[..size], series.advance());
                &payload[..size]
            }));
        }
        Lent { messages, home: &mut self.spare }
    }
}

/// The messages of a batch.
pub(crate) struct Lent<'a> {
    pub(crate) messages: Vec<&'a [u8]>,
    home: &'a mut Vec<&'static [u8]>,
}

impl Drop for Lent<'_> {
    #[inline]
    fn drop(&mut self) {
        self.messages.clear();
        // Collecting a vector's own iterator reuses its memory.
        *self.home = std::mem::take(&mut self.messages).into_iter().map(|_| &[][..]).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_carry_the_series_in_one_list() {
        let [mut sender, mut checker] = [200; 2].map(Series::requests);
        sender.vary(1);
        checker.vary(1);
        let mut batch = Batch::new(&sender, 8);
        let (list, mut left, mut counts) = (batch.spare.as_ptr().addr(), 20, Vec::new());
        while left > 0 {
            let lent = batch.next(&mut sender, &mut left);
            assert!(lent.messages.iter().all(|one| checker.matches_to(checker.next_len(), one)));
            counts.push(lent.messages.len());
            drop(lent);
            assert_eq!(batch.spare.as_ptr().addr(), list);
        }
        assert_eq!(counts, [8, 8, 4]);
    }
}
