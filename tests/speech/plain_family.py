"""A second family in one file: transformers' own modules and tokenizer, and no posteriors."""

from dataclasses import dataclass

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from fcpfl_app.speech import lora
from fcpfl_app.speech.alphabet import Alphabet
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.decoding import Hypothesis
from fcpfl_app.speech.recogniser import Recognised, Recogniser


@dataclass(frozen=True)
class PlainBackbone(Backbone):
    tokenizer: object

    family = "wav2vec2"
    loader, files = "AutoModelForCTC", ("*config.json", "vocab.json")
    layers = property(lambda self: self.config["num_hidden_layers"])
    embedding_width = property(lambda self: self.config["hidden_size"])
    identity = property(lambda self: ["plain", self.config])

    @classmethod
    def read(cls, folder, config, name):
        tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json")
        letters = {token for token in tokenizer.get_vocab() if len(token) == 1} - {"|"}
        return cls(folder, config, Alphabet(frozenset(letters)), tokenizer)

    def load(self, spec, device):
        return PlainRecogniser(self, spec, device)

    def fits(self, normalised, samples):
        return 640 * len(normalised) < samples

    def target(self, normalised, samples):
        return self.tokenizer(normalised).input_ids


class PlainRecogniser(Recogniser):
    def _prepare(self):
        layers = self.network.base_model.encoder.layers
        lora.add_adapters(layers, ("q_proj", "v_proj", "output_dense"), self.spec.lora_rank)
        self.network.lm_head.requires_grad_(True)

    @torch.no_grad()
    def frozen_states(self, wave):
        inputs = torch.tensor((wave - wave.mean()) / (wave.var() + 1e-7) ** 0.5)[None]
        return self.network.base_model.feature_extractor(inputs)[0].T.contiguous().numpy()

    def _hidden(self, states):
        model, lengths = self.network.base_model, torch.tensor(list(map(len, states)))
        batch, _ = model.feature_projection(pad_sequence(list(map(torch.tensor, states)), True))
        valid = torch.arange(lengths.max()) < lengths[:, None]
        return model.encoder(batch, attention_mask=valid).last_hidden_state, lengths

    def _losses(self, states, targets, layer_drop):
        hidden, lengths = self._hidden(states)
        logs = self.network.lm_head(hidden).float().log_softmax(-1).transpose(0, 1)
        flat = torch.tensor([token for target in targets for token in target])
        sizes = torch.tensor(list(map(len, targets)))
        return torch.nn.functional.ctc_loss(logs, flat, lengths, sizes, reduction="none")

    def _recognise(self, states, decoder):
        found = []
        for hidden, length in zip(*self._hidden(states), strict=True):
            path = self.network.lm_head(hidden[:length]).argmax(-1)
            text = self.backbone.alphabet.normalise(self.backbone.tokenizer.decode(path))
            embedding = hidden[:length].mean(0).numpy()
            found.append(Recognised(Hypothesis(text, []), embedding, int(length)))
        return found
