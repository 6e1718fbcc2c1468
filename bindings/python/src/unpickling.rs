//! A message as an object, whose long buffers stay where they arrived. `pickling` has the format.

use std::ops::Range;
use std::sync::Arc;

use ipc_transports::{Error, Options};
use pyo3::prelude::*;

use crate::buffers::{bytes_of, view_of_part};
use crate::errors::Outcome;
use crate::imports;
use crate::interpreter::call;
use crate::owned::Owned;
use crate::pickling::{ALIGNMENT, MAGIC};

/// A shorter buffer is copied, so that keeping a label does not keep the image that came with it.
const SHORTEST_IN_PLACE: usize = 16 << 10;
/// What `malloc` gives, and NumPy's widest number needs.
const LEAST_ALIGNMENT: usize = 16;

/// What a program may do with the buffers of an object.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrays {
    ReadOnly,
    /// Only this receiver has the message, even if it is in shared memory, so arrays can be written
    /// in place.
    Writable,
    /// The transport lends memory that must not be written to.
    WritableCopies,
}

/// Whose objects an end unpickles, and how.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    /// The only user whose objects may be unpickled, or `None` for any user.
    only_from: Option<u32>,
    pub(crate) arrays: Arrays,
}

impl Access {
    pub(crate) fn new(options: &Options, arrays: Arrays) -> Self {
        let this_user = rustix::process::geteuid().as_raw();
        Self { only_from: (!options.get_trust_peer()).then_some(this_user), arrays }
    }

    /// Fails unless the objects of the user `sender` may be unpickled.
    #[inline]
    pub(crate) fn check(self, sender: Option<u32>) -> Result<(), Error> {
        if self.only_from.is_none_or(|user| sender == Some(user)) {
            return Ok(());
        }
        Err(Error::permission_denied(
            sender.map_or("an unknown user's object".into(), |uid| format!("user {uid}'s object")),
            "unpickling would run its code as this user; pass trust_peer=True if you trust the \
             peer, or take the message as bytes with recv()",
        ))
    }
}

/// Where the pickle is, and then each buffer. `None` if the header does not fit the message.
fn ranges_in(message: &[u8]) -> Option<Vec<Range<usize>>> {
    let number = |word: &[u8]| usize::try_from(u64::from_le_bytes(word.try_into().ok()?)).ok();
    let mut end = number(message.get(8..16)?)?.checked_add(3)?.checked_mul(8)?;
    let ranges = message.get(16..end)?.chunks(8).enumerate().map(|(index, len)| {
        let start = if index == 0 { end } else { end.checked_next_multiple_of(ALIGNMENT)? };
        end = start.checked_add(number(len)?)?;
        Some(start..end)
    });
    ranges.collect::<Option<_>>().filter(|_| end == message.len())
}

fn pickle_in(py: Python<'_>, message: &Arc<Owned>, range: Range<usize>) -> PyResult<Py<PyAny>> {
    if range.len() < SHORTEST_IN_PLACE {
        return bytes_of(py, &message.bytes()[range]);
    }
    view_of_part(py, message, range, false)
}

fn buffer_in(
    py: Python<'_>,
    message: &Arc<Owned>,
    range: Range<usize>,
    arrays: Arrays,
) -> Outcome<Py<PyAny>> {
    let (bytes, is_writable) = (&message.bytes()[range.clone()], arrays != Arrays::ReadOnly);
    let is_alone = !message.is_shared() && message.bytes().len() < SHORTEST_IN_PLACE;
    let may_stay = (bytes.len() >= SHORTEST_IN_PLACE || is_alone)
        && bytes.as_ptr().addr() % LEAST_ALIGNMENT == 0
        && !(message.is_shared() && arrays == Arrays::WritableCopies);
    if may_stay {
        return Ok(view_of_part(py, message, range, is_writable)?);
    }
    Ok(view_of_part(py, &Owned::copy_of(bytes)?, 0..bytes.len(), is_writable)?)
}

/// Unpickles `message`, which runs its sender's code.
#[inline]
pub(crate) fn unpack(py: Python<'_>, message: &Arc<Owned>, arrays: Arrays) -> Outcome<Py<PyAny>> {
    let bytes = message.bytes();
    if bytes.first().is_some_and(|&first| first != 0) {
        return Ok(call(imports::loads(py)?, (pickle_in(py, message, 0..bytes.len())?,))?.unbind());
    }
    let Some(mut ranges) = bytes.starts_with(MAGIC).then(|| ranges_in(bytes)).flatten() else {
        let cause = "the message is no object, or is damaged; send it with send_object()";
        return Err(imports::UnpicklingError::new_err(cause).into());
    };
    let pickle = pickle_in(py, message, ranges.remove(0))?;
    let buffers = ranges.into_iter().map(|range| buffer_in(py, message, range, arrays));
    let buffers = buffers.collect::<Outcome<Vec<_>>>()?;
    Ok(call(imports::loads_with(py)?, (pickle, buffers))?.unbind())
}
