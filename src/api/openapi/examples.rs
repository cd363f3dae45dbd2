//! Copies each required parameter's example from its schema, because Swagger UI prefills a
//! parameter only from an example on the parameter itself.

use serde_json::{Value, json};
use utoipa::openapi::{
    Components, RefOr, Required,
    path::{Operation, ParameterBuilder},
};

pub fn add_to_required_parameters(operation: &mut Operation, components: &Components) {
    for parameter in operation.parameters.iter_mut().flatten() {
        if let RefOr::T(parameter) = parameter
            && parameter.required == Required::True
        {
            let example = find_example(&json!(parameter.schema), components);
            *parameter = ParameterBuilder::from(parameter.clone()).example(example).build();
        }
    }
}

fn find_example(schema: &Value, components: &Components) -> Option<Value> {
    if let Some(item) = schema.get("items") {
        return Some(json!([find_example(item, components)?]));
    }
    let name = schema["$ref"].as_str()?.rsplit('/').next()?;
    json!(components.schemas.get(name))["examples"].get(0).cloned()
}
