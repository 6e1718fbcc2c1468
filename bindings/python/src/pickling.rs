//! An object as the parts of a message.
//!
//! With no buffers, the message is the pickle. Otherwise it is [`MAGIC`], the number of buffers, the
//! pickle's length and theirs, each as 8 little-endian bytes. The pickle follows, and then each buffer
//! at the next multiple of [`ALIGNMENT`].

use parking_lot::Mutex;
use pyo3::exceptions::PyKeyError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

use crate::data::with_bytes;
use crate::errors::Outcome;
use crate::imports;
use crate::interpreter::call;
use crate::plain;

/// No pickle starts with a zero.
pub(crate) const MAGIC: &[u8; 8] = b"\0IPCOBJ1";
pub(crate) const ALIGNMENT: usize = 64;
/// A pickler is not reused after a longer pickle, since clearing its large memo would slow every
/// later object.
const LONGEST_TO_REUSE: usize = 16 << 10;

/// A pickler's `dispatch_table`. It copies no table, so it knows the reducers that come later too.
#[pyclass(frozen, mapping, module = "ipc_transports._native")]
struct Reducers {
    tables: Vec<Py<PyDict>>,
    modules: Py<PyDict>,
}

#[pymethods]
impl Reducers {
    fn __getitem__<'py>(&self, class: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = class.py();
        for table in &self.tables {
            if let Some(reducer) = table.bind(py).get_item(class)? {
                return Ok(reducer);
            }
        }
        let numpy = self.modules.bind(py).get_item(intern!(py, "numpy"))?;
        if let Some(Ok(numpy)) = numpy.map(Bound::cast_into::<PyModule>) {
            if numpy.dict().get_item(intern!(py, "ndarray"))?.is_some_and(|array| array.is(class)) {
                return imports::reduce_array(py).cloned();
            }
        }
        Err(PyKeyError::new_err(()))
    }
}

/// A `pickle.Pickler`'s two methods, and the lists that it writes its bytes and its buffers to.
struct Pickler {
    dump: Py<PyAny>,
    clear_memo: Py<PyAny>,
    chunks: Py<PyList>,
    buffers: Py<PyList>,
}

/// Turns objects into messages, with the reducers of these dictionaries.
#[pyclass(frozen, module = "ipc_transports._native")]
pub(crate) struct Packer {
    reducers: Py<Reducers>,
    /// Picklers to reuse, since making one takes longer than pickling a small object. Locked only
    /// with the GIL.
    idle: Mutex<Vec<Pickler>>,
}

#[pymethods]
impl Packer {
    #[new]
    pub(crate) fn new(py: Python<'_>, tables: Vec<Py<PyDict>>) -> PyResult<Self> {
        let modules = py.import("sys")?.getattr("modules")?.extract()?;
        Ok(Self { reducers: Py::new(py, Reducers { tables, modules })?, idle: Mutex::default() })
    }

    /// Return the parts of the message. They refer to the object's buffers, and do not copy them.
    pub(crate) fn pack<'py>(&self, object: &Bound<'py, PyAny>) -> Outcome<Vec<Bound<'py, PyAny>>> {
        if let Some(pickle) = plain::pickle(object) {
            return Ok(vec![PyBytes::new(object.py(), &pickle).into_any()]);
        }
        let (py, idle) = (object.py(), self.idle.lock().pop());
        let pickler = idle.map_or_else(|| self.new_pickler(py), Ok)?;
        let dumped = call(pickler.dump.bind(py), (object,));
        // This can run destructors, which a drop from Rust must not while Python exits.
        call(pickler.clear_memo.bind(py), ())?;
        dumped?;
        let drain = |list: &Py<PyList>| {
            let items = Vec::from_iter(list.bind(py));
            list.bind(py).del_slice(0, items.len()).map(|()| items)
        };
        let (chunks, buffers) = (drain(&pickler.chunks)?, drain(&pickler.buffers)?);
        let len = chunks.iter().map(len_of).sum::<Outcome<usize>>()?;
        if len <= LONGEST_TO_REUSE {
            self.idle.lock().push(pickler);
        }
        if buffers.is_empty() { Ok(chunks) } else { frame(py, chunks, len, &buffers) }
    }
}

impl Packer {
    #[cold]
    fn new_pickler(&self, py: Python<'_>) -> PyResult<Pickler> {
        let (dump, clear_memo, chunks, buffers) =
            call(imports::new_pickler(py)?, (&self.reducers,))?.extract()?;
        Ok(Pickler { dump, clear_memo, chunks, buffers })
    }
}

fn len_of(part: &Bound<'_, PyAny>) -> Outcome<usize> {
    with_bytes(part, usize::MAX, |bytes| Ok(bytes.len()))
}

fn frame<'py>(
    py: Python<'py>,
    chunks: Vec<Bound<'py, PyAny>>,
    pickle_len: usize,
    buffers: &[Bound<'py, PyAny>],
) -> Outcome<Vec<Bound<'py, PyAny>>> {
    let word = |number: usize| (number as u64).to_le_bytes();
    let (mut header, mut parts) = (vec![*MAGIC, word(buffers.len()), word(pickle_len)], chunks);
    let mut end = 8 * (header.len() + buffers.len()) + pickle_len;
    for buffer in buffers {
        // In the order of memory, which for a Fortran array is not that of `tobytes()`.
        let buffer = buffer.call_method0(intern!(py, "raw"))?;
        let (start, len) = (end.next_multiple_of(ALIGNMENT), len_of(&buffer)?);
        header.push(word(len));
        parts.extend([PyBytes::new(py, &[0; ALIGNMENT][..start - end]).into_any(), buffer]);
        end = start + len;
    }
    parts.insert(0, PyBytes::new(py, header.as_flattened()).into_any());
    Ok(parts)
}

/// Return the parts of the message that send_object() sends.
#[pyfunction]
pub(crate) fn pack<'py>(object: &Bound<'py, PyAny>) -> Outcome<Vec<Bound<'py, PyAny>>> {
    imports::packer(object.py())?.pack(object)
}
