import "./styles/base.css";
import "./styles/controls.css";
import "./styles/shell.css";
import "./styles/data.css";
import "./styles/code.css";
import "./styles/graph.css";
import "./styles/runs.css";

import { render } from "preact";
import { App } from "./shell/App";

render(<App />, document.body);
