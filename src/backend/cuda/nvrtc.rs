//! NVIDIA's run-time compiler, loaded when it is first needed.

use super::toolkit;
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::LazyLock;

type NvrtcProgram = *mut c_void;
type Strings = *const *const c_char;

pub static NVRTC: LazyLock<Option<Nvrtc>> = LazyLock::new(Nvrtc::load);

pub struct Nvrtc {
    library: Library,
    _builtins: Option<Library>,
}

pub struct Compiled {
    /// Each kernel or variable that was asked for has its mangled name here.
    pub names: Vec<Option<String>>,
    pub cubin: Vec<u8>,
    /// It is present where the GPU cannot run the cubin. It has a NUL at its end.
    pub ptx: Option<Vec<u8>>,
    pub files_read: Option<Vec<PathBuf>>,
}

impl Nvrtc {
    /// NVRTC asks the system's loader for its built-ins by name, and NVIDIA's 13.0 wheel gives it no path to look in.
    /// So the file beside it is loaded first.
    fn load() -> Option<Self> {
        let (library, path) = toolkit::load("nvrtc")?;
        let nvrtc = Self { library, _builtins: None };
        let name = nvrtc.version().map(|(major, minor)| format!("libnvrtc-builtins.so.{major}.{minor}"));
        Some(Self { _builtins: name.and_then(|name| toolkit::open(&path.with_file_name(name))), ..nvrtc })
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: passed on to the caller.
        unsafe { self.library.get::<F>(name) }
            .map(|function| *function)
            .map_err(|_| format!("this NVRTC is too old: it has no {name}"))
    }

    pub fn version(&self) -> Option<(c_int, c_int)> {
        let mut version = (0, 0);
        // SAFETY: this is its type in nvrtc.h.
        unsafe {
            self.function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion").ok()?(
                &mut version.0,
                &mut version.1,
            )
        };
        Some(version)
    }

    /// Lists the architectures that it knows, such as 75 for `sm_75`. There are none where it is too old to tell.
    pub fn architectures(&self) -> Vec<u32> {
        type Query = unsafe extern "C" fn(*mut u32) -> c_int;
        // SAFETY: these are the types in nvrtc.h, and the list has the length that the first gives.
        let ask = || unsafe {
            let mut count = 0;
            self.function::<Query>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut list = vec![0; count as usize];
            self.function::<Query>("nvrtcGetSupportedArchs")?(list.as_mut_ptr());
            Ok::<_, String>(list)
        };
        ask().unwrap_or_default()
    }

    /// An error is the compiler's log.
    pub fn compile(
        &self,
        text: &str,
        options: &[String],
        names: &[String],
        needs_ptx: bool,
    ) -> Result<Compiled, String> {
        let c_string = |text: &str| CString::new(text).map_err(|_| "the source or an option has a NUL character in it");
        let (text, options) =
            (c_string(text)?, options.iter().map(|option| c_string(option)).collect::<Result<Vec<_>, _>>()?);
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let names = names.iter().map(|name| c_string(&format!("&{name}"))).collect::<Result<Vec<_>, _>>()?;
        let mut program = ptr::null_mut();
        // SAFETY: these are the types in nvrtc.h, the strings outlive the calls, and the program is destroyed last.
        unsafe {
            type Create =
                unsafe extern "C" fn(*mut NvrtcProgram, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
            let create = self.function::<Create>("nvrtcCreateProgram")?;
            let compile =
                self.function::<unsafe extern "C" fn(NvrtcProgram, c_int, Strings) -> c_int>("nvrtcCompileProgram")?;
            let ask =
                self.function::<unsafe extern "C" fn(NvrtcProgram, *const c_char) -> c_int>("nvrtcAddNameExpression")?;
            type Lower = unsafe extern "C" fn(NvrtcProgram, *const c_char, *mut *const c_char) -> c_int;
            let lower = self.function::<Lower>("nvrtcGetLoweredName")?;
            let destroy = self.function::<unsafe extern "C" fn(*mut NvrtcProgram) -> c_int>("nvrtcDestroyProgram")?;
            if create(&mut program, text.as_ptr(), c"devmatrix".as_ptr(), 0, ptr::null(), ptr::null()) != 0 {
                return Err("NVRTC cannot create a program".into());
            }
            names.iter().for_each(|name| _ = ask(program, name.as_ptr()));
            let mangled = |name: &CString| {
                let mut text = ptr::null();
                (lower(program, name.as_ptr(), &mut text) == 0)
                    .then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
            };
            let result = match compile(program, options.len() as c_int, options.as_ptr()) {
                0 => self.part(program, "CUBIN").and_then(|cubin| {
                    let names = names.iter().map(mangled).collect();
                    let ptx = needs_ptx.then(|| self.part(program, "PTX")).transpose()?;
                    Ok(Compiled { cubin, ptx, names, files_read: None })
                }),
                _ => self.part(program, "ProgramLog").and_then(|log| Err(String::from_utf8_lossy(&log).into_owned())),
            };
            destroy(&mut program);
            result
        }
    }

    /// # Safety
    /// `program` must be live.
    unsafe fn part(&self, program: NvrtcProgram, part: &str) -> Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: each part has this pair of functions, and the buffer has the size that the first gives.
        unsafe {
            self.function::<unsafe extern "C" fn(NvrtcProgram, *mut usize) -> c_int>(&format!("nvrtcGet{part}Size"))?(
                program, &mut size,
            );
            let mut bytes = vec![0u8; size];
            if size > 0 {
                self.function::<unsafe extern "C" fn(NvrtcProgram, *mut u8) -> c_int>(&format!("nvrtcGet{part}"))?(
                    program,
                    bytes.as_mut_ptr(),
                );
            }
            Ok(bytes)
        }
    }
}
