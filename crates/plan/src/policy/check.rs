//! Holds one object against the policies, or against the defaults where there are none.

use slicekeeper_wire::Project;

use super::grants::{Grants, denial};
use super::required::RequiredGrant;
use crate::cache::Cache;
use crate::installation::Installation;
use crate::model::Blocker;

const NO_POLICY: &str = "ask an admin for a CapacityPolicy that grants it";

pub(crate) struct Policy<'a> {
    pub(crate) cache: &'a dyn Cache,
    pub(crate) installation: &'a Installation,
    pub(crate) namespace: &'a str,
    pub(crate) project: &'a Project,
    /// The project that the object took from the operator. It stays there when the operator's flag changes.
    pub(crate) defaulted: Option<&'a Project>,
}

impl Policy<'_> {
    pub(crate) fn check(&self, required: &[RequiredGrant]) -> Result<(), Blocker> {
        let grants = Grants::of(self.namespace, self.cache);
        required.iter().try_for_each(|required| match (required, &grants) {
            (RequiredGrant::Refused(blocker), _) => Err(blocker.clone()),
            _ if self.cache.is_offline() => Ok(()),
            (_, Some(grants)) => grants.check(required, self.project),
            (RequiredGrant::Project(_), None) if self.installation.require_policy => {
                Err(denial("the operator runs with --require-policy and no CapacityPolicy exists").remedy(NO_POLICY))
            }
            (RequiredGrant::Project(project), None)
                if *project != self.installation.project && Some(project) != self.defaulted =>
            {
                Err(denial(format!("project {project} is not the operator's own, so it needs a CapacityPolicy"))
                    .remedy(NO_POLICY))
            }
            (RequiredGrant::Reference(object), None) if object.namespace != self.namespace => {
                Err(denial(format!("a reference to {object}, in another namespace, needs a CapacityPolicy"))
                    .remedy(NO_POLICY))
            }
            _ => Ok(()),
        })
    }
}
