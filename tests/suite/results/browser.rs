//! Drives Chromium through its DevTools protocol, with real keys, clicks and history.

use crate::support::{Project, eventually};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

/// Chromium reads its commands from descriptor 3 and answers on 4. Its sandbox does not start as root. It looks up no
/// name, so it reaches no network.
const START: &str = "exec chromium --headless --no-sandbox --disable-gpu '--host-resolver-rules=MAP * ~NOTFOUND' \
                     --remote-debugging-pipe --user-data-dir=profile about:blank 3<&0 4>&1 >/dev/null 2>&1";

pub struct Browser {
    process: RefCell<Child>,
    answers: RefCell<BufReader<ChildStdout>>,
    last_id: Cell<u64>,
    session: Value,
}

impl Browser {
    pub fn start(project: &Project) -> Self {
        let mut command = project.command("sh");
        let mut process = command.args(["-c", START]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap()).into();
        let mut browser = Self { process: process.into(), answers, last_id: 0.into(), session: Value::Null };
        let page = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": page["targetId"], "flatten": true}));
        browser.session = attached["sessionId"].clone();
        browser.call("Runtime.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1280, 800);
        browser
    }

    /// Fails where the page has thrown an exception.
    pub fn call(&self, method: &str, parameters: Value) -> Value {
        self.last_id.set(self.last_id.get() + 1);
        let mut request = json!({"id": self.last_id.get(), "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        write!(self.process.borrow_mut().stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.borrow_mut().read_until(0, &mut bytes).unwrap();
            let answer: Value = serde_json::from_slice(bytes.strip_suffix(b"\0").expect("Chromium ended")).unwrap();
            assert!(answer["method"] != "Runtime.exceptionThrown" && answer["error"].is_null(), "{answer}");
            if answer["id"] == self.last_id.get() {
                return answer["result"].clone();
            }
        }
    }

    pub fn resize(&self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Loads the address afresh, as a new reader of a link would.
    pub fn open(&self, address: &str) {
        for url in ["about:blank", address] {
            self.call("Page.navigate", json!({"url": url}));
        }
        self.waits_for("location.protocol === 'file:' && document.readyState === 'complete'");
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        let request = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let answer = self.call("Runtime.evaluate", request);
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].clone()
    }

    #[track_caller]
    pub fn waits_for(&self, condition: &str) {
        eventually(|| self.evaluate(condition) == true);
    }

    /// Gives a JavaScript expression's value for each `node` that the selector finds.
    pub fn each(&self, selector: &str, expression: &str) -> Value {
        self.evaluate(&format!("[...document.querySelectorAll({selector:?})].map((node) => {expression})"))
    }

    pub fn texts(&self, selector: &str) -> Value {
        self.each(selector, "node.textContent")
    }

    /// Lists the texts of the cells in each row of a section's table, after its headings.
    pub fn table(&self, section: &str) -> Value {
        self.each(&format!("#{section} tr"), "[...node.cells].map((cell) => cell.firstChild?.textContent ?? '')")
    }

    pub fn allow_clipboard(&self) {
        self.call(
            "Browser.grantPermissions",
            json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
        );
    }

    /// Scrolls to an element, and returns its box.
    fn place_of(&self, selector: &str) -> Value {
        let find = format!("document.querySelector({selector:?})");
        self.evaluate(&format!("{find}.scrollIntoView({{block: 'center'}})"));
        self.evaluate(&format!("{find}.getBoundingClientRect().toJSON()"))
    }

    pub fn click(&self, selector: &str) {
        let place = self.place_of(selector);
        let [x, y] = ["left", "top"].map(|edge| place[edge].as_f64().unwrap() + 4.0);
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    /// Touches the middle of an element, or so many pixels to its right.
    pub fn tap(&self, selector: &str, offset: f64) {
        let place = self.place_of(selector);
        let middle = |edge: &str, size: &str| place[edge].as_f64().unwrap() + place[size].as_f64().unwrap() / 2.0;
        let point = json!({"x": middle("left", "width") + offset, "y": middle("top", "height")});
        self.call("Input.dispatchTouchEvent", json!({"type": "touchStart", "touchPoints": [point]}));
        self.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}));
    }

    /// A tab stands for the Tab key, a carriage return for Enter, and `←` for that arrow.
    pub fn press(&self, keys: &str) {
        for letter in keys.chars() {
            let (key, code) = match letter {
                '\t' => ("Tab".into(), 9),
                '\r' => ("Enter".into(), 13),
                '←' => ("ArrowLeft".into(), 37),
                _ => (letter.to_string(), 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "text": letter, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes.
    fn drop(&mut self) {
        let _ = self.process.get_mut().wait();
    }
}
