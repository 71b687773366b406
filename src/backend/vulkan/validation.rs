//! Turns on the Khronos validation layer, and makes faults of its errors.

use crate::backend::{ReportReader, Result, ToolFindings};
use crate::outcome::{Cause, Fault};
use crate::system::locked;
use ash::prelude::VkResult;
use ash::{ext, vk};
use std::ffi::{CStr, c_void};
use std::sync::Mutex;

const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";
/// Otherwise the layer stops telling an error after ten times, and later tests would pass.
pub const VARIABLES: [(&str, &str); 2] =
    [("VK_LAYER_DUPLICATE_MESSAGE_LIMIT", "0"), ("VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT", "false")];

/// A breach of these rules does no harm. Their numbers stay, where the layer's wording changes.
const HARMLESS: [&str; 4] = [
    // A layer that is older than the driver does not know all of its structures.
    "VUID-VkDeviceCreateInfo-pNext-pNext",
    "VUID-VkPhysicalDeviceFeatures2-pNext-pNext",
    "VUID-VkPhysicalDeviceProperties2-pNext-pNext",
    // naga uses one type for a value in a buffer and in other memory, where drivers pass over its layout.
    "VUID-StandaloneSpirv-None-10684",
];

/// Looking at it clears it.
static FIRST_ERROR: Mutex<Option<String>> = Mutex::new(None);

/// The layer also checks synchronisation, and each access that a shader makes to a buffer.
pub fn create_instance(entry: &ash::Entry, info: vk::InstanceCreateInfo) -> VkResult<ash::Instance> {
    use vk::ValidationFeatureEnableEXT as Check;
    let checks = [Check::GPU_ASSISTED, Check::GPU_ASSISTED_RESERVE_BINDING_SLOT, Check::SYNCHRONIZATION_VALIDATION];
    let mut features = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
    let layers = [LAYER.as_ptr()];
    let extensions = [ext::debug_utils::NAME.as_ptr(), ext::validation_features::NAME.as_ptr()];
    let messenger = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(note_error));
    // With no messenger while the instance is made, the layer would print its advice into the first test's output.
    let mut early = messenger;
    let info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions);
    let info = info.push_next(&mut features).push_next(&mut early);
    // SAFETY: the descriptions point only at values that outlive the calls. The messenger lasts as the instance does.
    unsafe {
        let instance = entry.create_instance(&info, None)?;
        ext::debug_utils::Instance::new(entry, &instance).create_debug_utils_messenger(&messenger, None)?;
        Ok(instance)
    }
}

unsafe extern "system" fn note_error(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes data that is valid during the call.
    let texts = unsafe { [(*data).message_id_name_as_c_str(), (*data).message_as_c_str()] };
    let [id, message] = texts.map(|text| text.unwrap_or_default().to_string_lossy());
    // Some versions give all of spirv-val's errors one id, and name the rule in the message.
    if !HARMLESS.iter().any(|rule| id == *rule || message.contains(rule)) {
        locked(&FIRST_ERROR).get_or_insert_with(|| message.into());
    }
    vk::FALSE
}

/// Fails if the layer has found an error since the last call.
pub fn take_error() -> Result<()> {
    let Some(message) = locked(&FIRST_ERROR).take() else { return Ok(()) };
    let cause = if message.to_lowercase().contains("out of bounds") { Cause::OutOfBounds } else { Cause::Launch };
    // Older layers open with a list of handles, which ends in a bar.
    let text = message.split_once("| MessageID").and_then(|(_, rest)| rest.split_once("| "));
    let text = text.map_or(&*message, |(_, text)| text);
    // The rule that the layer quotes for a stray access is long, and says only that there must be none.
    let rule = text.find("The Vulkan spec states").filter(|_| cause == Cause::OutOfBounds);
    Err(Fault::new(cause, format!("the validation layer says: {}", text[..rule.unwrap_or(text.len())].trim())))
}

/// The layer's errors come through a callback, so no line that a worker prints is a report.
pub struct NoReports;

impl ReportReader for NoReports {
    fn read_tool_line(&mut self, _: &str, _: &mut ToolFindings) -> bool {
        false
    }
}
