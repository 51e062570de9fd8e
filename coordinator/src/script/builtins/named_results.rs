//! `output`, which gives a script's results their names, and keeps their types.

use fedra_common::bail;

use super::{Invocation, typed_json};
use crate::exec::JsonText;
use crate::script_error::ScriptResult;

pub(super) fn output(call: &mut Invocation) -> ScriptResult<()> {
    for (name, value) in call.rest() {
        let Some(name) = name else { bail!("each result of `output` needs a name, as in `output(model=summary)`") };
        let mut json = JsonText::default();
        let written = typed_json::write(call.cx, &mut json, Some(&name), value);
        written.map_err(|error| error.with_subject(format_args!("`{name}`")))?;
        call.cx.results.add(&name, &json)?;
    }
    Ok(())
}
