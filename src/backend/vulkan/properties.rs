//! What a driver tells of one physical device.

use super::instance::{Instance, NEWEST_MINOR_VERSION};
use ash::prelude::VkResult;
use ash::{amd, ext, khr, nv, vk};
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};

/// Whatever the device has no extension for is left as zeros.
pub struct Properties {
    pub instance: &'static Instance,
    pub handle: vk::PhysicalDevice,
    /// Both the device and the instance have Vulkan 1 up to this minor version.
    pub minor_version: u32,
    pub extensions: BTreeSet<CString>,
    pub core: vk::PhysicalDeviceProperties,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub max_allocation: u64,
    pub subgroup: vk::PhysicalDeviceSubgroupProperties<'static>,
    pub subgroup_sizes: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    pub floats: vk::PhysicalDeviceFloatControlsProperties<'static>,
    pub driver: vk::PhysicalDeviceDriverProperties<'static>,
}

impl Properties {
    /// Returns `None` for a device that is older than Vulkan 1.1.
    pub fn of(instance: &'static Instance, handle: vk::PhysicalDevice) -> VkResult<Option<Self>> {
        // SAFETY: the handle is one of the instance's.
        let (core, memory, extensions) = unsafe {
            let raw = &instance.raw;
            let extensions = raw.enumerate_device_extension_properties(handle)?;
            (raw.get_physical_device_properties(handle), raw.get_physical_device_memory_properties(handle), extensions)
        };
        let minor_version = vk::api_version_minor(core.api_version).min(NEWEST_MINOR_VERSION);
        if minor_version == 0 {
            return Ok(None);
        }
        let names = extensions.iter().filter_map(|extension| extension.extension_name_as_c_str().ok());
        let (max_allocation, subgroup, subgroup_sizes, floats, driver) = Default::default();
        let extensions = names.map(CStr::to_owned).collect();
        let bare = Self {
            instance,
            handle,
            minor_version,
            extensions,
            core,
            memory,
            max_allocation,
            subgroup,
            subgroup_sizes,
            floats,
            driver,
        };
        Ok(Some(Self {
            max_allocation: bare.query::<vk::PhysicalDeviceMaintenance3Properties>(true).max_memory_allocation_size,
            subgroup: bare.query(true),
            subgroup_sizes: bare.query(minor_version >= 3 || bare.has(ext::subgroup_size_control::NAME)),
            floats: bare.query(minor_version >= 2 || bare.has(khr::shader_float_controls::NAME)),
            driver: bare.query(minor_version >= 2 || bare.has(khr::driver_properties::NAME)),
            ..bare
        }))
    }

    pub fn has(&self, extension: &CStr) -> bool {
        self.extensions.contains(extension)
    }

    fn query<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(&self, is_known: bool) -> T {
        let mut properties = T::default();
        if is_known {
            let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut properties);
            // SAFETY: the device has Vulkan 1.1, and knows the structure.
            unsafe { self.instance.raw.get_physical_device_properties2(self.handle, &mut all) };
        }
        properties
    }

    pub fn name(&self) -> String {
        text(self.core.device_name_as_c_str().ok())
    }

    pub fn bus(&self) -> Option<String> {
        let bus: vk::PhysicalDevicePCIBusInfoPropertiesEXT =
            self.has(ext::pci_bus_info::NAME).then(|| self.query(true))?;
        Some(format!("{:04x}:{:02x}:{:02x}", bus.pci_domain, bus.pci_bus, bus.pci_device))
    }

    /// Only the drivers of NVIDIA's and AMD's GPUs tell this.
    pub fn compute_units(&self) -> Option<u32> {
        let nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV = self.query(self.has(nv::shader_sm_builtins::NAME));
        let amd: vk::PhysicalDeviceShaderCoreProperties2AMD = self.query(self.has(amd::shader_core_properties2::NAME));
        [nvidia.shader_sm_count, amd.active_compute_unit_count].into_iter().find(|&count| count > 0)
    }

    /// Lists the products of cooperative matrices that the device can work out.
    pub fn matrix_products(&self) -> VkResult<Vec<vk::CooperativeMatrixPropertiesKHR<'static>>> {
        if !self.has(khr::cooperative_matrix::NAME) {
            return Ok(Vec::new());
        }
        let extension = khr::cooperative_matrix::Instance::new(&self.instance.entry, &self.instance.raw);
        let (list, mut count) = (extension.fp().get_physical_device_cooperative_matrix_properties_khr, 0);
        // SAFETY: the device has the extension, and the second call gets room for as many as the first one counts.
        unsafe {
            list(self.handle, &mut count, std::ptr::null_mut()).result()?;
            let mut products = vec![vk::CooperativeMatrixPropertiesKHR::default(); count as usize];
            list(self.handle, &mut count, products.as_mut_ptr()).result_with_success(products)
        }
    }
}

pub fn text(name: Option<&CStr>) -> String {
    name.unwrap_or_default().to_string_lossy().trim().into()
}
